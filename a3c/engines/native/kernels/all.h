/* The kernels, for a file that has defined KERNELS, WIDTH, vec, sum_of, nonzero_bits, from_bytes and divide_by_root. */
#include "adam.h"
#include "batch.h"
#include "conv.h"
#include "dense.h"
#include "pixels.h"

const Kernels KERNELS = {
    .forward = {[CONV] = conv_forward, [DENSE] = dense_forward},
    .backward = {[CONV] = conv_backward, [DENSE] = dense_backward},
    .update = {[CONV] = conv_update, [DENSE] = dense_update},
    .dense_gradient = dense_gradient,
    .apply_grads = apply_grads,
    .batch_forward = batch_forward,
    .batch_weight_grads = batch_weight_grads,
    .batch_input_grads = batch_input_grads,
    .adam = adam,
    .write_pixels = write_pixels,
    .holds_pixels = holds_pixels,
};
