"""A 2018 course: Variable, .data, typed tensors, hand-made updates, and a character RNN."""

import numpy as np
import torch
import torch.autograd as autograd
import torch.nn as nn
import torch.nn.functional as F
import torch.utils.data as Data
from torch.autograd import Variable

torch.manual_seed(1)
use_cuda = False
dtype = torch.cuda.FloatTensor if use_cuda else torch.FloatTensor

x = Variable(torch.unsqueeze(torch.linspace(-1, 1, 20), dim=1).type(dtype), requires_grad=False)
y = Variable(x.data.pow(2) + 0.2 * torch.rand(x.size()))
w1 = Variable(torch.randn(1, 5).type(dtype), requires_grad=True)
w2 = Variable(torch.FloatTensor(5, 1).normal_(0, 0.1), requires_grad=True)
for t in range(3):
    loss = (x.mm(w1).clamp(min=0).mm(w2) - y).pow(2).sum()
    loss.backward()
    w1.data -= 1e-2 * w1.grad.data
    w2.data.add_(-1e-2, w2.grad.data)
    w1.grad.data.zero_()
    w2.grad.data.zero_()
    print("step %d loss %.4f" % (t, loss.data.numpy()), isinstance(loss, Variable), loss.type())


class RNN(nn.Module):
    def __init__(self, letters, size):
        super(RNN, self).__init__()
        self.encoder = nn.Embedding(letters, size)
        self.gru = nn.GRU(size, size, 2, dropout=0.1)
        self.decoder = nn.Linear(size, letters)
        self.size = size

    def forward(self, input, hidden):
        self.gru.flatten_parameters()
        output, hidden = self.gru(self.encoder(input.view(1, -1)), hidden)
        return F.log_softmax(self.decoder(F.tanh(output.view(1, -1)))), hidden

    def init_hidden(self):
        weight = next(self.parameters()).data
        return Variable(weight.new(2, 1, self.size).zero_())


def weights_init(m):
    if m.__class__.__name__.find("Linear") != -1:
        nn.init.xavier_uniform(m.weight.data, gain=nn.init.calculate_gain("tanh"))
        m.bias.data.fill_(0)


rnn = RNN(6, 8).apply(weights_init)
print(rnn, sum(np.prod(p.size()) for p in filter(lambda p: p.requires_grad, rnn.parameters())))
criterion = nn.NLLLoss(size_average=False)
text = torch.zeros(7).long()
for i, letter in enumerate("abcabfe"):
    text[i] = "abcdef".index(letter)
for epoch in range(3):
    hidden, loss = rnn.init_hidden(), 0
    rnn.zero_grad()
    for i in range(len(text) - 1):
        output, hidden = rnn(Variable(text[i]), hidden)
        loss += criterion(output, Variable(torch.LongTensor([text[i + 1]])))
    loss.backward(retain_graph=True)
    norm = torch.nn.utils.clip_grad_norm(rnn.parameters(), 0.5)
    for p in rnn.parameters():
        p.data.add_(-0.1, p.grad.data)
    top_v, top_i = output.data.topk(1)
    sampled = torch.multinomial(output.data.view(-1).div(0.8).exp(), 1)[0]
    print("{:.3f} {:.3f}".format(loss.data / 6, norm), "abcdef"[top_i[0][0]], "abcdef"[sampled])

points = torch.cat((torch.normal(2 * torch.ones(10, 2), 1), torch.normal(-2 * torch.ones(10, 2), 1)), 0)
labels = torch.cat((torch.zeros(10), torch.ones(10))).type(torch.LongTensor)
net = torch.nn.Sequential()
net.add_module("hidden", torch.nn.Linear(2, 2))
optimizer = torch.optim.Adam(net.parameters(), lr=0.02, betas=(0.9, 0.99))
correct = 0
for batch, target in Data.DataLoader(dataset=Data.TensorDataset(points, labels), batch_size=8, shuffle=True):
    batch, target = autograd.Variable(batch), autograd.Variable(target, volatile=False)
    optimizer.zero_grad()
    F.cross_entropy(net(batch), target, reduce=False).mean().backward()
    optimizer.step()
    prediction = net(batch).data.max(1, keepdim=True)[1]
    correct += prediction.eq(target.data.view_as(prediction)).cpu().sum()
    for group in optimizer.param_groups:
        group["lr"] *= 0.5
print("Accuracy: {}/{} ({:.0f}%)".format(correct, 20, 100.0 * correct / 20))
one_hot = torch.FloatTensor(3, 4).zero_().scatter_(1, torch.LongTensor([[0], [3], [1]]), 1)
print(one_hot, torch.ByteTensor([1, 0]), one_hot.new_tensor([1]), torch.Tensor(2, 3).resize_(4).size())
print(F.upsample(one_hot[None, None], scale_factor=2, mode="bilinear").sum())
print(torch.Tensor([1, 2]).addcmul_(0.5, torch.ones(2), torch.ones(2)))
