"""Training steps written against torch's API, so that either library can run them.

Each builder takes the library and returns a function that does one whole step (forward, backward,
optimizer) and returns the loss. `scale` multiplies the batch; for `tiny` the depth of the graph, and for
`lstm` the length of the sequence. `wrap` may replace the model, as `compile` does.
"""

from functools import partial


def _as_it_is(model):
    return model


def _stepper(torch, model, make_optimizer, x, y, device, wrap):
    # Made on the CPU and then moved, so that one seed gives both libraries the same numbers on any device.
    model, x, y = model.to(device), x.to(device), y.to(device)
    optimizer, model = make_optimizer(model.parameters()), wrap(model)

    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def tiny(torch, device, scale=1, wrap=_as_it_is):
    """300 ops on 4x4 tensors, forward and backward: the cost of the machinery alone."""
    w = torch.randn(4, 4).to(device).requires_grad_()

    @wrap
    def chain(x):
        for _ in range(100 * scale):
            x = (x * w + w).tanh()
        return x.sum()

    def step():
        w.grad = None
        loss = chain(w)
        loss.backward()
        with torch.no_grad():  # so that no two steps see the same input
            w.sub_(1e-3 * w.grad.tanh())
        return loss.detach() + w.grad.abs().sum()

    return step


def mlp(torch, device, scale=1, wrap=_as_it_is):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))
    x, y = torch.randn(128 * scale, 784), torch.randint(10, (128 * scale,))
    return _stepper(torch, model, torch.optim.Adam, x, y, device, wrap)


def cnn(torch, device, scale=1, wrap=_as_it_is):
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(1, 32, 3),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(9216, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
    x, y = torch.randn(64 * scale, 1, 28, 28), torch.randint(10, (64 * scale,))
    return _stepper(torch, model, partial(torch.optim.SGD, lr=0.01, momentum=0.9), x, y, device, wrap)


def resnet(torch, device, scale=1, wrap=_as_it_is):
    nn = torch.nn

    def unit(cin, cout, stride=1):
        return nn.Sequential(nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU())

    class Residual(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.body = nn.Sequential(unit(width, width), unit(width, width))

        def forward(self, x):
            return x + self.body(x)

    model = nn.Sequential(
        unit(3, 32),
        Residual(32),
        unit(32, 64, 2),
        Residual(64),
        unit(64, 128, 2),
        Residual(128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, 10),
    )
    x, y = torch.randn(32 * scale, 3, 32, 32), torch.randint(10, (32 * scale,))
    return _stepper(torch, model, partial(torch.optim.SGD, lr=0.01, momentum=0.9), x, y, device, wrap)


def gpt(torch, device, scale=1, wrap=_as_it_is):
    nn, width, heads, length = torch.nn, 128, 4, 64

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.qkv, self.out = (
                nn.LayerNorm(width),
                nn.Linear(width, 3 * width),
                nn.Linear(width, width),
            )
            self.mlp = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x):
            parts = self.qkv(self.norm(x)).split(width, 2)
            q, k, v = (t.view(len(x), length, heads, -1).transpose(1, 2) for t in parts)
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    model = nn.Sequential(
        nn.Embedding(65, width), *(Block() for _ in range(4)), nn.LayerNorm(width), nn.Linear(width, 65)
    )
    x, y = torch.randint(65, (12 * scale, length)), torch.randint(65, (12 * scale, length))
    return _stepper(torch, model, torch.optim.AdamW, x, y, device, wrap)


def lstm(torch, device, scale=1, wrap=_as_it_is):
    nn = torch.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.rnn, self.head = (
                nn.Embedding(1000, 200),
                nn.LSTM(200, 200, 2),
                nn.Linear(200, 1000),
            )

        def forward(self, x):
            return self.head(self.rnn(self.embed(x))[0])

    model = Model()
    x, y = torch.randint(1000, (35 * scale, 20)), torch.randint(1000, (35 * scale, 20))
    return _stepper(torch, model, partial(torch.optim.SGD, lr=0.1), x, y, device, wrap)


def rows(torch, device, scale=1, wrap=_as_it_is):
    """A Python loop over the rows of a tensor, and backward.

    Not one of the six: it checks the order of growth.
    """
    x = torch.randn(200 * scale, 64).to(device).requires_grad_()

    total = wrap(lambda x: sum(row.square().mean() for row in x))

    def step():
        x.grad = None
        loss = total(x)
        loss.backward()
        return loss.detach()

    return step


STANDARD = ["tiny", "mlp", "cnn", "resnet", "gpt", "lstm"]
WORKLOADS = {build.__name__: build for build in (tiny, mlp, cnn, resnet, gpt, lstm, rows)}
