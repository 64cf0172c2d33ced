#pragma once

#include "programs/layout/builder.h"

// Each rule picks the layouts of the builder's op, adds its steps and returns its result.
namespace pallas_sim::layout {

// access_rules.cc
Vector Load(Builder& builder);
void Store(Builder& builder);

// lane_rules.cc. With `wants_full_tiles`, every user of the result needs one tile in a register.
Vector Splat(Builder& builder);
Vector Iota(Builder& builder);
Vector Lanewise(Builder& builder, bool wants_full_tiles);
Vector Convert(Builder& builder, bool wants_full_tiles);
Vector BitcastRows(Builder& builder);
Vector Resized(Builder& builder, Vector vector, int bits, bool wants_full_tiles);

// movement_rules.cc
Vector Broadcast(Builder& builder, Vector vector, const Shape& shape);
Vector Slice(Builder& builder);
Vector Extract(Builder& builder);
Vector Concatenate(Builder& builder);
Vector Rotate(Builder& builder);
Vector Gather(Builder& builder);

// reshape_rules.cc
Vector Reshape(Builder& builder, Vector vector, const Shape& shape);
Vector Transpose(Builder& builder, Vector vector, const Shape& order);

// reduction_rules.cc
Vector Reduce(Builder& builder, bool wants_full_tiles);
Vector ReduceIndex(Builder& builder);
Vector Matmul(Builder& builder);

// The registers at the edges of a vector, which it fills only in part.
struct Edges {
  double partial = 0;
  // Of those, the ones where a 32-bit word has both elements and padding.
  double split_words = 0;
  // The ops that make their masks.
  double mask_ops = 0;
};
Edges EdgesOf(const Builder& builder, const Vector& vector, bool masks_sublanes);

// Most ops want the first element in the first tile of its register.
Vector InFirstTile(Builder& builder, const Vector& vector);

}  // namespace pallas_sim::layout
