// Flash attention, forward. The scores never leave the registers: a block takes its queries through the keys,
// and keeps for each the largest logit so far and the sums scaled to it. A tile of v is copied while the
// scores are made, and the next tile of k while v is multiplied. Tiles that a causal mask hides are skipped.
#pragma once

#include "sdpa/blocks.cuh"

namespace gv::attention {

template <class T, int kHead, int kBlockN>
struct ForwardTiles {
  SharedTile<T, kBlockN, kHead> k, v;
};

template <class T, int kHead, int kBlockM, int kBlockN>
__global__ void __launch_bounds__(kThreads, kResident) forward(Attention arguments) {
  const Attention& a = within_reach(arguments);
  auto& shared = shared_memory<ForwardTiles<T, kHead, kBlockN>>();
  const Block<T, kBlockM, false> block(a);
  constexpr int kRows = decltype(block)::kWaveRows, kSlots = Shape<kRows, kHead>::kSlots;
  const int end = block.end_of_keys();
  const Rows<T> k = block.rows(a.k, block.head / a.group, end, a.head_size);
  const Rows<T> v = block.rows(a.v, block.head / a.group, end, a.value_size);

  RowsCopy<T, kBlockN, kHead> copy;
  copy.start(shared.k, k);
  const RegisterTile<T, kRows, kHead> q(block.own(a.q, block.queries, a.head_size));
  Accumulator<kRows, kHead> out;
  float top[kSlots], total[kSlots] = {};  // each lane totals its own columns
#pragma unroll
  for (float& each : top) each = -INFINITY;
  copy.finish(shared.k);

  for (int key = 0; key < end; key += kBlockN) {
    __syncthreads();
    copy.start(shared.v, v.from(key));
    Accumulator<kRows, kBlockN> p;
    multiply<Major::kK>(p, q, shared.k);
    copy.finish(shared.v);
    __syncthreads();
    copy.start(shared.k, k.from(key + kBlockN));

    block.to_logits(p, block.head, key);
    float reference[kSlots], shrink[kSlots];
#pragma unroll
    for (int i = 0; i < kSlots; ++i) reference[i] = top[i];
    p.each([&](Element e) { reference[e.slot()] = fmaxf(reference[e.slot()], p[e]); });
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      const float new_top = over_row(reference[i], [](float x, float y) { return fmaxf(x, y); });
      reference[i] = new_top == -INFINITY ? 0 : new_top;  // no key seen yet
      shrink[i] = weight(top[i], reference[i]);
      total[i] *= shrink[i];
      top[i] = new_top;
    }
    p.each([&](Element e) { total[e.slot()] += p[e] = weight(p[e], reference[e.slot()]); });
    out.each([&](Element e) { out[e] *= shrink[e.slot()]; });
    multiply<Major::kMN>(out, RegisterTile<T, kRows, kBlockN>(p), shared.v);
    copy.finish(shared.k);
  }

  float inverse[kSlots];
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    total[i] = sum_over_row(total[i]);
    inverse[i] = total[i] == 0 ? 0 : 1 / total[i];
  }
  out.each([&](Element e) { out[e] *= inverse[e.slot()]; });
  out.store(block.own(a.out, a.queries, a.value_size));
  if (!a.lse.data) return;
  const Rows<float> lse = block.template own<float>(a.lse, a.queries, 1);
  Shape<kRows, kFragment>::each([&](Element e) {
    if (lse.has(e.row(), e.column())) *lse.at(e.row(), 0) = top[e.slot()] + logf(total[e.slot()]);
  });
}

}  // namespace gv::attention
