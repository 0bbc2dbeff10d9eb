"""Programs whose arithmetic is negligible, so that they show the host's work and the launches.

The networks are functions of a library, kelparray or PyTorch. The benchmarks use them too.
"""


def tiny_transformer(nn):
    """Four pre-norm blocks of width 8, with 2 heads and 16 hidden units, between two Linears."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.LayerNorm(8), nn.LayerNorm(8)
            self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
            self.feed = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

        def forward(self, x):
            y = self.first(x)
            x = x + self.attention(y, y, y, need_weights=False)[0]
            return x + self.feed(self.second(x))

    return nn.Sequential(nn.Linear(8, 8), *(Block() for _ in range(4)), nn.Linear(8, 8))


def tiny_step(xp, device, **options):
    """The model, an AdamW step of it, and that step's arguments: 2 sequences of 4."""
    xp.manual_seed(0)
    model = tiny_transformer(xp.nn).to(device)
    optimizer = xp.optim.AdamW(model.parameters(), **options)
    x = xp.sin(xp.arange(64, dtype=xp.float32, device=device)).reshape(2, 4, 8)

    def step(x, target):
        optimizer.zero_grad()
        loss = xp.nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        return loss

    return model, step, (x, x * x)


def lstm_pass(xp, device, width, batch=32):
    """Forward and backward through 2 layers of 64 steps."""
    layer = xp.nn.LSTM(width, width, 2).to(device)
    x = xp.ones((64, batch, width), dtype=xp.float32, device=device)

    def run():
        layer.zero_grad()
        layer(x)[0].sum().backward()

    return run
