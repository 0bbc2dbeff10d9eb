"""Train MuseGAN, which writes four bars for five instruments, as a GAN with a gradient penalty.

    python examples/musegan.py train_x_lpd_5_phr.npz --capture --plot rolls.png
    python examples/musegan.py --quick --capture --steps 400 --plot rolls.png

The networks and settings are those of the PyTorch tutorial by MuseGAN's authors, Hao-Wen Dong and
Yi-Hsuan Yang: github.com/salu133445/ismir2019tutorial. The data is a sparse .npz of shape (phrases,
4 bars, steps, pitches, 5 tracks), like the training set that github.com/salu133445/musegan links
to. It stays on the device, at one bit for each cell. --quick makes up simple phrases, which the
generator imitates after a few hundred steps.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from _training import choose_device, parser, positive, require
from tqdm import tqdm

import kelparray as ka
from kelparray import nn, optim

TRACKS = "Drums", "Piano", "Guitar", "Bass", "Strings"
BARS, STEPS, PITCHES, LOWEST_PITCH = 4, 16, 72, 24  # A step is a sixteenth note.
BATCH, NOISE, PENALTY = 16, 128, 10.0


def growing(inputs, outputs, kernel, stride=None):
    """A layer of the generator. Its windows do not overlap, unless it is given a stride."""
    convolution = nn.ConvTranspose3d(inputs, outputs, kernel, stride or kernel)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU())


class Generator(nn.Module):
    """Noise to (batch, tracks, bars, steps, pitches). Each layer lengthens one axis."""

    def __init__(self):
        super().__init__()
        self.shared = nn.Sequential(
            growing(NOISE, 256, (4, 1, 1)),
            growing(256, 128, (1, 4, 1)),
            growing(128, 64, (1, 1, 4)),
            growing(64, 32, (1, 1, 3), stride=1),
        )
        self.tracks = nn.ModuleList(
            nn.Sequential(growing(32, 16, (1, 4, 1)), growing(16, 1, (1, 1, 12))) for _ in TRACKS
        )

    def forward(self, noise):
        plan = self.shared(noise[:, :, None, None, None])
        return ka.concat([track(plan) for track in self.tracks], axis=1)


class SampleNorm(nn.Module):
    """Normalises each whole sample, since the penalty needs scores that ignore the batch."""

    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(nn.init.uniform_(ka.empty((channels, 1, 1, 1), ka.float32)))
        self.bias = nn.Parameter(ka.zeros((channels, 1, 1, 1), ka.float32))

    def forward(self, x):
        axes = 1, 2, 3, 4
        spread = x.std(axes, ddof=1, keepdims=True) + 1e-5
        return (x - x.mean(axes, keepdims=True)) / spread * self.weight + self.bias


def shrinking(inputs, outputs, kernel, stride=None):
    """A layer of the critic."""
    convolution = nn.Conv3d(inputs, outputs, kernel, stride or kernel)
    return nn.Sequential(convolution, SampleNorm(outputs), nn.LeakyReLU())


class Critic(nn.Module):
    """Scores phrases, higher for those that look real. It reads each track alone at first."""

    def __init__(self):
        super().__init__()
        self.tracks = nn.ModuleList(
            nn.Sequential(shrinking(1, 16, (1, 1, 12)), shrinking(16, 16, (1, 4, 1)))
            for _ in TRACKS
        )
        self.shared = nn.Sequential(
            shrinking(16 * len(TRACKS), 64, (1, 1, 3), stride=1),
            shrinking(64, 64, (1, 1, 4)),
            shrinking(64, 128, (1, 4, 1)),
            shrinking(128, 128, (2, 1, 1), stride=1),
            shrinking(128, 256, (3, 1, 1)),
            nn.Flatten(),
            nn.Linear(256, 1),
        )

    def forward(self, rolls):
        parts = [track(rolls[:, i : i + 1]) for i, track in enumerate(self.tracks)]
        return self.shared(ka.concat(parts, axis=1))


def trainer(generator, critic):
    """A function that updates the critic and then the generator.

    It takes real phrases, noise, and each pair's share of the real one in the mixture where the
    critic's slope is measured. It gives the critic's loss, the penalty and the generator's loss.
    """
    for_generator, for_critic = (
        optim.Adam(model.parameters(), 1e-3, betas=(0.5, 0.9)) for model in (generator, critic)
    )

    def step(real, noise, shares):
        fake = generator(noise)
        fixed = fake.detach()
        mixed = (fixed + shares * (real - fixed)).requires_grad_()
        (slope,) = ka.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        steepness = ka.linalg.vector_norm(slope, axis=(1, 2, 3, 4))
        penalty = PENALTY * ((steepness - 1) ** 2).mean()
        critic_loss = critic(fixed).mean() - critic(real).mean()
        for_critic.zero_grad()
        (critic_loss + penalty).backward(inputs=list(critic.parameters()))
        for_critic.step()

        generator_loss = -critic(fake).mean()
        for_generator.zero_grad()
        generator_loss.backward(inputs=list(generator.parameters()))
        for_generator.step()
        return ka.stack([critic_loss, penalty, generator_loss]).detach()

    return step


def as_rolls(cells):
    """A batch of the file's phrases as the networks have them, with fewer steps and pitches."""
    kept = cells[:, :, :: cells.shape[2] // STEPS, :PITCHES]
    return kept.transpose(0, 4, 1, 2, 3).astype(ka.float32, order="C")


def train(generator, critic, loader, steps, capture):
    """Returns the last step's three losses."""
    update = trainer(generator, critic)

    def step(cells):
        noise = ka.random.normal(size=(BATCH, NOISE), dtype=ka.float32, device=cells.device)
        shares = ka.random.uniform(size=(BATCH, 1, 1, 1, 1), dtype=ka.float32, device=cells.device)
        return update(as_rolls(cells), noise, shares)

    if capture:
        step = ka.capture(step)
    batches = (cells for _ in range(steps) for (cells,) in loader)
    progress = tqdm(range(steps), desc="Training", unit="step", disable=None)
    for number, cells in zip(progress, batches, strict=False):
        losses = step(cells)
        if number % 20 == 0:
            progress.set_postfix(distance=f"{-losses[0].item():.2f}")
    return losses.tolist()


def write_stand_in(path, phrases=64):
    """Made-up phrases in the real file's form: a beat, and chords that follow a random bass."""
    rolls = np.zeros((phrases, BARS, 48, 84, len(TRACKS)), bool)
    rolls[:, :, ::12, 12, 0] = rolls[:, :, ::6, 18, 0] = True
    roots = np.random.default_rng(0).choice([0, 5, 7, 9], (phrases, BARS))
    for (phrase, bar), root in np.ndenumerate(roots):
        chord, cells = root + np.array([0, 3 if root == 9 else 4, 7]), rolls[phrase, bar]
        cells[:18, 36 + chord, 1] = cells[24:42, 36 + chord, 1] = True
        cells[np.arange(48), 24 + chord[np.arange(48) // 6 % 3], 2] = True
        cells[:36, 12 + root, 3] = cells[:, 48 + chord, 4] = True
    np.savez_compressed(path, shape=rolls.shape, nonzero=rolls.nonzero())


def load(path, device, seed, cache=None):
    """A loader that keeps all the file's phrases on the device."""
    source = ka.data.SparseNpz(path, cache_dir=cache)
    if len(source.shape) == 5:
        phrases, bars, steps, pitches, tracks = source.shape
        enough = phrases >= BATCH and steps >= STEPS and pitches >= PITCHES
        if enough and (bars, steps % STEPS, tracks) == (BARS, 0, len(TRACKS)):
            return ka.data.Loader(
                source,
                BATCH,
                devices=device,
                shuffle=True,
                seed=seed,
                drop_last=True,
                resident=True,
            )
    sys.exit(
        f"{path} has shape {source.shape}, but must have at least {BATCH} phrases of {BARS} bars, "
        f"a multiple of {STEPS} steps, at least {PITCHES} pitches and {len(TRACKS)} tracks."
    )


def plot(notes, path):
    """Save a piano roll for each track, with the phrases one after another."""
    from matplotlib.figure import Figure

    figure, bars = Figure(figsize=(12, 8), layout="constrained"), len(notes) * BARS
    extent = 0, bars, LOWEST_PITCH - 0.5, LOWEST_PITCH + PITCHES - 0.5
    for i, axes in enumerate(figure.subplots(len(TRACKS), sharex=True)):
        roll = notes[:, i].reshape(-1, PITCHES).T
        axes.imshow(roll, "Greys", vmin=0, vmax=1, aspect="auto", origin="lower", extent=extent)
        axes.set(ylabel=TRACKS[i], xticks=range(0, bars + 1, BARS))
        axes.grid(axis="x")
    figure.supxlabel("Bar"), figure.supylabel("MIDI pitch")
    figure.savefig(path)


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("data", type=Path, nargs="?", help="a sparse .npz of piano rolls")
    options.add_argument("--steps", type=positive, help="default: 20000, or 10 with --quick")
    options.add_argument("--plot", metavar="FILE", help="save a picture of four new phrases")
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args(argv)
    if not (args.data or args.quick):
        options.error("give a sparse .npz of piano rolls, or --quick for made-up ones")
    if args.plot:
        require("matplotlib", "plot")
    device = choose_device(args.device)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if args.data is None:
            write_stand_in(Path(folder, "rolls.npz"))
            loader = load(Path(folder, "rolls.npz"), device, args.seed, cache=folder)
        else:
            try:
                loader = load(args.data, device, args.seed)
            except (OSError, MemoryError, ka.data.DataError) as error:
                sys.exit(str(error))
        ka.manual_seed(args.seed)
        generator, critic = Generator().to(device), Critic().to(device)
        steps = args.steps or (10 if args.quick else 20_000)
        losses = train(generator, critic, loader, steps, args.capture)
    print("Critic's loss: {:.3f}, penalty: {:.3f}, generator's loss: {:.3f}".format(*losses))

    with ka.no_grad():
        noise = ka.random.normal(size=(4, NOISE), dtype=ka.float32, device=device)
        notes = (generator.eval()(noise) > 0.5).numpy()
    print(f"Four new phrases have notes in {notes.mean():.1%} of their cells.")
    if args.plot:
        plot(notes, args.plot)
    return losses


if __name__ == "__main__":
    main()
