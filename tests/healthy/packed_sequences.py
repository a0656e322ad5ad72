"""Tag sequences of different lengths with a packed LSTM and a compiled head."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class Tagger(nn.Module):
    def __init__(self, vocab=30, width=8, tags=4):
        super().__init__()
        self.embedding = nn.Embedding(vocab, width, padding_idx=0)
        self.lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, tags))

    def forward(self, ids, lengths):
        x = self.embedding(ids)
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        output, _ = self.lstm(packed)
        padded, _ = pad_packed_sequence(output, batch_first=True, total_length=ids.size(1))
        return self.head(padded)


model = Tagger().to(device)
model.head = torch.compile(model.head)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

losses = []
for lengths in ([6, 3, 4], [2, 6, 5], [4, 1, 6]):
    sentences = [torch.randint(1, 30, (length,)) for length in lengths]
    ids = pad_sequence(sentences, batch_first=True).to(device)
    tags = (ids % 4).masked_fill(ids == 0, -100)
    logits = model(ids, torch.tensor(lengths))
    loss = F.cross_entropy(logits.transpose(1, 2), tags, ignore_index=-100)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    optimizer.step()
    losses.append(round(loss.item(), 4))
print("losses:", losses)
