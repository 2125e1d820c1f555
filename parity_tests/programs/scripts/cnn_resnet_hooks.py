# A very small ResNet that tells stripes from blobs; then look inside it and give it a new head.
import copy
from collections import OrderedDict

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim

torch.manual_seed(3)


def make_images(n):
    labels = torch.randint(3, (n,))
    images = 0.4 * torch.randn(n, 1, 12, 12)
    for img, label in zip(images, labels):
        at = int(torch.randint(1, 8, ()))
        if label == 0:
            img[0, at, :] += 1.5
        elif label == 1:
            img[0, :, at] += 1.5
        else:
            img[0, at : at + 4, at : at + 4] += 1.5
    return images, labels


class Residual(nn.Module):
    def __init__(self, c_in, c_out, stride=1):
        super().__init__()
        self.conv1 = nn.Conv2d(c_in, c_out, 3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(c_out)
        self.conv2 = nn.Conv2d(c_out, c_out, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(c_out)
        self.skip = nn.Identity() if (c_in, stride) == (c_out, 1) else nn.Conv2d(c_in, c_out, 1, stride)

    def forward(self, x):
        out = F.relu(self.bn1(self.conv1(x)), inplace=True)
        out = self.bn2(self.conv2(out))
        out += self.skip(x)
        return F.relu(out)


net = nn.Sequential(
    OrderedDict(
        stem=nn.Conv2d(1, 4, kernel_size=3, padding=1),
        act=nn.ReLU(inplace=True),
        pool=nn.MaxPool2d(2),
        block1=Residual(4, 4),
        block2=Residual(4, 8, stride=2),
        gap=nn.AdaptiveAvgPool2d((1, 1)),
        flat=nn.Flatten(),
        fc=nn.Linear(8, 3),
    )
)

for m in net.modules():
    if isinstance(m, nn.Conv2d):
        nn.init.kaiming_normal_(m.weight, mode="fan_out", nonlinearity="relu")
    elif isinstance(m, nn.BatchNorm2d):
        nn.init.constant_(m.weight, 1)
        m.bias.data.zero_()
print(net.block2)

x, y = make_images(96)
hooks = [
    layer.register_forward_hook(lambda mod, inp, out, name=name: print(f"{name:>7}: {list(out.shape)}"))
    for name, layer in net.named_children()
    if name not in ("act", "gap")
]
net(x[:4])
for h in hooks:
    h.remove()

opt = optim.SGD(net.parameters(), lr=0.02, momentum=0.9, weight_decay=5e-4)
for epoch in range(4):
    losses = []
    for idx in torch.randperm(len(x)).split(32):
        loss = F.nll_loss(F.log_softmax(net(x[idx]), dim=1), y[idx])
        opt.zero_grad()
        loss.backward()
        opt.step()
        losses.append(loss.detach())
    print("epoch %d loss %.3f" % (epoch, torch.stack(losses).mean()))

bn = net.block1.bn1
print("running mean", [round(v, 3) for v in bn.running_mean.tolist()], bn.num_batches_tracked)
net.eval()
pred = net(x).argmax(dim=1, keepdim=True)
print("correct:", pred.eq(y.view_as(pred)).sum().item(), "of", len(y))

# What does the last block's gradient look like, and which pixel matters most?
seen = {}
h = net.block2.register_full_backward_hook(lambda mod, gin, gout: seen.update(gin=gin[0], gout=gout[0]))
image = x[:1].clone().requires_grad_(True)
net(image)[0, y[0]].backward()
h.remove()
print({k: (tuple(v.shape), round(v.abs().sum().item(), 3)) for k, v in seen.items()})
print("most salient pixel:", divmod(image.grad.abs().argmax().item(), 12))

# Transfer: freeze a copy, replace the classifier, and learn "is it a blob?".
tuned = copy.deepcopy(net)
for p in tuned.parameters():
    p.requires_grad = False
tuned.fc = nn.Linear(tuned.fc.in_features, 1)
print("trainable:", [n for n, p in tuned.named_parameters() if p.requires_grad])
opt = optim.SGD(tuned.fc.parameters(), lr=0.2)
for step in range(11):
    opt.zero_grad()
    loss = nn.BCEWithLogitsLoss()(tuned(x).squeeze(1), (y == 2).float())
    loss.backward()
    opt.step()
    if step % 5 == 0:
        print("head step %2d loss %.3f" % (step, loss.item()))
print(
    "backbone untouched:", torch.equal(tuned.stem.weight, net.stem.weight), "| features:", tuned[:-1](x).shape
)
