/* The kernels, for a file that has defined KERNELS and what portable.c does. */
#include "arithmetic.h"
#include "batch.h"
#include "conv.h"
#include "dense_backward.h"
#include "norm.h"
#include "passes.h"
#include "pixels.h"
#include "pool.h"
#include "select.h"
#include "update.h"

/* The caller writes these tapes. */
static Needs input_needs(const Operation *op) { return (Needs){op->inputs == 0}; }

static const Kind kinds[] = {
    {"pixels", LINES, input_needs},
    {"input", ALL_FRESH, input_needs},
    {"state", ALL_FRESH, input_needs},
    {"floats", BY_TWINS, floats_needs, floats_forward},
    {"conv", BY_TWINS, conv_needs, conv_forward, conv_backward},
    {"max_pool", BY_TWINS, max_pool_needs, max_pool_forward, max_pool_backward},
    {"dense", ALL_FRESH, dense_needs, dense_forward, dense_backward, .is_dense = 1},
    {"layer_norm", AS_INPUT, layer_norm_needs, layer_norm_forward, layer_norm_backward},
    {"affine", AS_INPUT, affine_needs, affine_forward, affine_backward},
    {"sum", BY_TWINS, pair_needs, sum_forward, sum_backward},
    {"product", BY_TWINS, pair_needs, product_forward, product_backward},
    {"select", ALL_FRESH, select_needs, select_forward, select_backward},
    {"parameter", ALL_FRESH, parameter_needs, parameter_forward, parameter_backward},
    {NULL},
};

const Kernels KERNELS = {
    .kinds = kinds,
    .write_pixels = write_pixels,
    .forward = forward,
    .backward = backward,
    .outer_gradient = outer_gradient,
    .outer_update = outer_update,
    .update = update,
    .batch_forward = batch_forward,
    .batch_weight_grads = batch_weight_grads,
    .batch_input_grads = batch_input_grads,
};
