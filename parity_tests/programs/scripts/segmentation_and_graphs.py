"""Snippets that repositories pass around: a U-Net with Dice loss, warps, boxes and graphs."""

import torch
import torch.backends.cudnn as cudnn
import torch.nn as nn
import torch.nn.functional as F
import torch.nn.parallel
import torch.utils.data.distributed
from torch.cuda.amp import GradScaler, autocast

torch.manual_seed(0)
torch.cuda.manual_seed_all(0)
cudnn.enabled = True


def swish(x):
    return x * x.sigmoid()


class UNet(nn.Module):
    __constants__ = ["classes"]
    classes: torch.jit.Final[int]

    def __init__(self, classes):
        super().__init__()
        self.classes = classes
        self.down = nn.Sequential(nn.Conv2d(2, 4, 3, padding=2, dilation=2, groups=2), nn.Hardswish())
        self.up = nn.ConvTranspose2d(4, 4, 2, stride=2)
        self.heads = nn.ModuleDict({"mask": nn.Conv2d(8, classes, 1)})

    @torch.jit.ignore
    def no_weight_decay(self):
        return torch.jit.annotate(list[str], ["up.bias"])

    def forward(self, x):
        skip = self.down(x)
        x = swish(self.up(F.avg_pool2d(skip, 2)))
        x = F.pad(x, [0, skip.size()[3] - x.size()[3], 0, skip.size()[2] - x.size()[2]])
        keep = x.new_empty((x.shape[0],) + (1,) * (x.ndim - 1)).bernoulli_(0.8).div_(0.8)
        return self.heads["mask"](torch.cat([skip, x * keep], dim=1))


net = nn.DataParallel(UNet(3).to(memory_format=torch.channels_last))
optimizer, scaler = torch.optim.RAdam(net.parameters(), foreach=True), GradScaler(enabled=False)
images, masks = torch.randn(2, 2, 7, 7), torch.randint(3, (2, 7, 7))
for step in range(2):
    with autocast(enabled=False):
        logits = net(images)
        truth = F.one_hot(masks, net.module.classes).permute(0, 3, 1, 2).float()
        dice = 2 * (logits.softmax(1) * truth).sum(dim=(-1, -2)) / (logits.softmax(1) + truth).sum((-1, -2))
        loss = F.cross_entropy(logits, masks, torch.tensor([1.0, 2, 3]), ignore_index=255) + 1 - dice.mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(loss.item())
print(net.module.no_weight_decay())
print(torch.bincount(3 * masks.view(-1) + logits.argmax(1).view(-1), minlength=9).reshape(3, 3).diag())
warp = F.affine_grid(torch.tensor([[[0.9, 0.1, 0], [0, 1, 0.1]]] * 2), images.size(), align_corners=False)
print(F.grid_sample(images, warp, align_corners=False).sum(), F.interpolate(images, 3, mode="bicubic")[0, 0])
print(
    F.fold(F.unfold(images, 3), (7, 7), 3).sum(), torch.roll(images, (-1, -1), (2, 3)).unfold(2, 3, 2).shape
)

corners = torch.rand(4, 2)
boxes = torch.cat((corners, corners + 0.5), 1)
overlap = (torch.min(boxes[:, None, 2:], boxes[:, 2:]) - torch.max(boxes[:, None, :2], boxes[:, :2])).clamp_(
    0
)
boxes[:, [0, 2]] *= 10
print(overlap.prod(2).triu_(diagonal=1).max(0), boxes.round().int(), torch.where(boxes[:, 0] > 3))

edges, nodes = torch.randint(5, (2, 9)), torch.randn(5, 3, requires_grad=True)
start, end = edges
degree = torch.zeros(5).scatter_add_(0, end, torch.ones(9)).pow(-0.5).nan_to_num(posinf=0)
summed = torch.zeros_like(nodes).index_add_(0, end, nodes[start] * degree[start, None])
largest = nodes.new_zeros(5, 3).scatter_reduce(0, end[:, None].expand(-1, 3), nodes[start], "amax")
similarity = (F.normalize(summed + 1) @ F.normalize(largest + 1).T).fill_diagonal_(-9e15)
(F.cross_entropy(similarity / 0.5, torch.arange(5).roll(1)) + torch.cdist(nodes, nodes).mean()).backward()
print(nodes.grad, torch.block_diag(torch.eye(1), torch.ones(2, 2)), torch.bucketize(degree, torch.ones(1)))
print(torch.zeros(5, 5).index_put_(tuple(edges), torch.ones(9), accumulate=True).count_nonzero())
