"""The networks and the training step of examples/musegan.py, in PyTorch."""

import torch
from torch import nn


class SampleNorm(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight, self.bias = (nn.Parameter(torch.empty(channels, 1, 1, 1)) for _ in range(2))

    def forward(self, x):
        axes = 1, 2, 3, 4
        unit = (x - x.mean(axes, keepdim=True)) / (x.std(axes, keepdim=True) + 1e-5)
        return unit * self.weight + self.bias


def up(*settings):
    return nn.Sequential(nn.ConvTranspose3d(*settings), nn.BatchNorm3d(settings[1]), nn.ReLU())


def down(*settings):
    return nn.Sequential(nn.Conv3d(*settings), SampleNorm(settings[1]), nn.LeakyReLU())


BARS, BEATS, OCTAVES, SEMITONES = (4, 1, 1), (1, 4, 1), (1, 1, 4), (1, 1, 12)


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Sequential(
            up(128, 256, BARS, BARS),
            up(256, 128, BEATS, BEATS),
            up(128, 64, OCTAVES, OCTAVES),
            up(64, 32, (1, 1, 3)),
        )
        self.tracks = nn.ModuleList(
            nn.Sequential(up(32, 16, BEATS, BEATS), up(16, 1, SEMITONES, SEMITONES))
            for _ in range(5)
        )

    def forward(self, noise):
        plan = self.shared(noise[:, :, None, None, None])
        return torch.cat([track(plan) for track in self.tracks], 1)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.tracks = nn.ModuleList(
            nn.Sequential(down(1, 16, SEMITONES, SEMITONES), down(16, 16, BEATS, BEATS))
            for _ in range(5)
        )
        self.shared = nn.Sequential(
            down(80, 64, (1, 1, 3)),
            down(64, 64, OCTAVES, OCTAVES),
            down(64, 128, BEATS, BEATS),
            down(128, 128, (2, 1, 1)),
            down(128, 256, (3, 1, 1), (3, 1, 1)),
            nn.Flatten(),
            nn.Linear(256, 1),
        )

    def forward(self, rolls):
        parts = [track(x) for track, x in zip(self.tracks, rolls.split(1, 1), strict=True)]
        return self.shared(torch.cat(parts, 1))


def trainer(our_generator, our_critic):
    """The example's `trainer`, for copies of its networks."""
    generator, critic = Generator(), Critic()
    for model, ours in ((generator, our_generator), (critic, our_critic)):
        state = {key: torch.tensor(x.numpy()) for key, x in ours.state_dict().items()}
        model.load_state_dict(state, assign=True)
    for_generator, for_critic = (
        torch.optim.Adam(model.parameters(), 1e-3, betas=(0.5, 0.9))
        for model in (generator, critic)
    )

    def step(real, noise, shares):
        fake = generator(noise)
        fixed = fake.detach()
        mixed = torch.lerp(fixed, real, shares).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = 10 * (slope.flatten(1).norm(dim=1) - 1).square().mean()
        critic_loss = critic(fixed).mean() - critic(real).mean()
        for_critic.zero_grad()
        (critic_loss + penalty).backward(inputs=list(critic.parameters()))
        for_critic.step()

        generator_loss = -critic(fake).mean()
        for_generator.zero_grad()
        generator_loss.backward(inputs=list(generator.parameters()))
        for_generator.step()
        return torch.stack([critic_loss, penalty, generator_loss]).detach()

    return step


def random_batch(rng, size, dtype):
    """A step's three arguments, as NumPy arrays."""
    real = rng.random((size, 5, 4, 16, 72)) < 0.05
    noise, shares = rng.standard_normal((size, 128)), rng.random((size, 1, 1, 1, 1))
    return [x.astype(dtype) for x in (real, noise, shares)]
