"""Most people's first script, on MNIST files that it makes, and transfer learning on folders."""

import os
import struct

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torchvision
import torchvision.transforms.functional as TF
from PIL import Image
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, SubsetRandomSampler, WeightedRandomSampler, random_split
from torchvision import datasets, models, transforms
from torchvision.transforms import v2
from torchvision.utils import make_grid, save_image

torch.multiprocessing.set_start_method("fork")  # Python 3.14's default would need a main guard
rng = np.random.default_rng(0)
os.makedirs("data/MNIST/raw")
for split in ("train", "t10k"):
    with open(f"data/MNIST/raw/{split}-images-idx3-ubyte", "wb") as file:
        file.write(struct.pack(">4i", 2051, 20, 28, 28) + rng.bytes(20 * 28 * 28))
    with open(f"data/MNIST/raw/{split}-labels-idx1-ubyte", "wb") as file:
        file.write(struct.pack(">2i", 2049, 20) + bytes(range(10)) * 2)
for index, (name, mode) in enumerate(
    [("ants/a.png", "RGB"), ("ants/b.JPG", "L"), ("bees/c.png", "RGBA")] * 2
):
    os.makedirs(f"insects/{name[:4]}", exist_ok=True)
    picture = Image.fromarray(rng.integers(256, size=(40 + index, 50, 3), dtype=np.uint8))
    picture.convert(mode).save("insects/" + name.replace("/", f"/{index}"))

torch.manual_seed(1)
use_accel = torch.accelerator.is_available()
transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))])
digits = datasets.MNIST("./data", train=True, transform=transform)
print(datasets.MNIST("./data", train=False), digits.data.shape, digits.targets.bincount(), digits.classes[:2])
digits.data, digits.targets = digits.data[digits.targets < 8], digits.targets[digits.targets < 8]
train, held_out = random_split(digits, [0.75, 0.25], generator=torch.Generator().manual_seed(42))
model = nn.Sequential(
    nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25), nn.Flatten(), nn.Linear(144, 10)
)
optimizer = torch.optim.Adadelta(model.parameters(), lr=1.0)
scheduler = StepLR(optimizer, step_size=1, gamma=0.7)
for epoch in range(2):
    loader = DataLoader(train, batch_size=6, shuffle=True, num_workers=epoch, pin_memory=False)
    for data, target in loader:
        optimizer.zero_grad()
        loss = F.nll_loss(F.log_softmax(model(data), dim=1), target)
        loss.backward()
        optimizer.step()
        print(f"Train Epoch: {epoch} [{len(data)}/{len(loader.dataset)}]\tLoss: {loss.item():.6f}")
    scheduler.step()
images, labels = next(iter(DataLoader(digits, 4, sampler=SubsetRandomSampler(held_out.indices))))
print(np.transpose(make_grid(images, normalize=True).numpy(), (1, 2, 0)).shape, digits.classes[labels[0]])
save_image(images.data, "digits.png", nrow=2, normalize=True)
print(TF.to_tensor(Image.open("digits.png")).mean(), TF.to_pil_image(images[0].clamp(0, 1)).mode)

augment = transforms.Compose(
    [
        transforms.RandomResizedCrop(32, interpolation=transforms.InterpolationMode.BICUBIC),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
        transforms.RandomGrayscale(p=0.2),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        transforms.Lambda(lambda x: 2 * x - 1),
    ]
)
insects = torchvision.datasets.ImageFolder(root="insects", transform=augment)
print(insects.class_to_idx, insects.imgs[0], insects.targets)
balanced = WeightedRandomSampler(1.0 / np.bincount(insects.targets)[insects.targets], 4)
net = models.resnet18(pretrained=False)
for param in net.parameters():
    param.requires_grad = False
net.fc = nn.Linear(net.fc.in_features, len(insects.classes))
inputs, labels = next(iter(DataLoader(insects, batch_size=4, sampler=balanced)))
with torch.set_grad_enabled(True):
    outputs = net.eval()(inputs.to(memory_format=torch.channels_last))
    nn.CrossEntropyLoss()(outputs, labels).backward()
print(torch.sum(outputs.argmax(1) == labels.data).double() / 4, net.fc.bias.grad)
print(nn.Sequential(*list(net.children())[:-2])(inputs).shape, net.layer2[0].downsample)
