/* The kernels, for a file that has defined KERNELS, WIDTH, vec, sum_of, from_bytes and divide_by_root. */
#include "conv.h"
#include "dense.h"

const Kernels KERNELS = {conv_forward, conv_backward, dense_forward, dense_backward, dense_update, update};
