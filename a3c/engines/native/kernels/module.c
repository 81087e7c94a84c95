/* The Python face of the kernels: one module of functions for each instruction set that this CPU can run.
 *
 * The axes are l lanes and s or t steps; h, w and c an image's height, width and channels; and o outputs. A batch has r
 * rows of i inputs, and n counts weights.
 */
#include "binding.h"
#include "denormals.h"

/* Give the arrays back, and return None, or null if an exception is set. */
static PyObject *finish(Arguments *arguments) {
    release(arguments);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static BoundNetwork *read_network(Arguments *arguments) {
    PyObject *capsule = read_object(arguments, "network");
    return capsule ? PyCapsule_GetPointer(capsule, NETWORK) : NULL;
}

/* Every step calls this, so it takes its arguments by position. */
static PyObject *forward(PyObject *module, PyObject *positional) {
    PyObject *capsule;
    Span span = {0};
    if (!PyArg_ParseTuple(positional, "Oiii", &capsule, &span.end_lane, &span.first_step, &span.end_step)) return NULL;
    BoundNetwork *bound = PyCapsule_GetPointer(capsule, NETWORK);
    if (!bound) return NULL;
    const Tape *outputs = bound->network.outputs;
    if (!REQUIRE(0 < span.end_lane && span.end_lane <= outputs->lanes) ||
        !REQUIRE(0 <= span.first_step && span.first_step < span.end_step && span.end_step <= outputs->steps) ||
        !REQUIRE(span.first_step == 0 || (span.first_step <= bound->steps && span.end_lane == bound->lanes)))
        return NULL;
    span.scratch = bound->network.scratch;
    unsigned long mode = flush_denormals();
    kernels_of(module)->forward(&bound->network, &span, NULL);
    set_float_mode(mode);
    bound->lanes = span.end_lane;
    bound->steps = span.end_step;
    return Py_NewRef(Py_None);
}

static PyObject *unroll(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    BoundNetwork *bound = read_network(&arguments);
    arguments.size['l'] = read_count(&arguments, "lanes");
    const float *carried = read_array(&arguments, "carried", "f[t,l]");
    Span span = {.end_lane = arguments.size['l'], .end_step = arguments.size['t']};
    if (all_read(&arguments, positional) && REQUIRE(span.end_lane <= bound->network.outputs->lanes) &&
        REQUIRE(span.end_step <= bound->network.outputs->steps)) {
        span.scratch = bound->network.scratch;
        unsigned long mode = flush_denormals();
        kernels_of(module)->forward(&bound->network, &span, carried);
        set_float_mode(mode);
        bound->lanes = span.end_lane;
        bound->steps = span.end_step;
    }
    return finish(&arguments);
}

static PyObject *write_pixels(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    BoundNetwork *bound = read_network(&arguments);
    if (!bound) return NULL;
    const Tape *tape = &bound->network.operations[0]->out;
    arguments.size['h'] = tape->height;
    arguments.size['w'] = tape->width;
    arguments.size['c'] = tape->channels;
    const uint8_t *images = read_array(&arguments, "images", "b[t,l,h,w,c]");
    const uint8_t *background = read_array(&arguments, "background", "?b[h,w,c]");
    Span span = {.end_lane = arguments.size['l'], .first_step = read_count(&arguments, "first")};
    if (all_read(&arguments, positional) && REQUIRE(tape->lines && span.end_lane <= tape->lanes) &&
        REQUIRE(arguments.size['t'] <= tape->steps - span.first_step)) {
        span.end_step = span.first_step + arguments.size['t'];
        kernels_of(module)->write_pixels(tape, &span, images, background);
    }
    return finish(&arguments);
}

/* The first steps of the last pass. */
static Span first_steps(const BoundNetwork *bound, int steps) {
    return (Span){.end_lane = bound->lanes, .end_step = steps, .steps = steps, .scratch = bound->network.scratch};
}

static PyObject *backward(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    BoundNetwork *bound = read_network(&arguments);
    if (!bound || !REQUIRE(bound->steps > 0)) return NULL;
    int together = read_count(&arguments, "together");
    arguments.size['l'] = bound->lanes;
    arguments.size['g'] = together ? 1 : bound->lanes;
    arguments.size['o'] = bound->network.outputs->channels;
    const float *output_grads = read_array(&arguments, "output_grads", "f[t,l,o]");
    const float *carried = read_array(&arguments, "carried", "f[t,l]");
    Span span = first_steps(bound, arguments.size['t']);
    span.square_norms = read_array(&arguments, "square_norms", "D[g]");
    span.together = together;
    if (all_read(&arguments, positional) && REQUIRE(span.steps <= bound->steps)) {
        unsigned long mode = flush_denormals();
        kernels_of(module)->backward(&bound->network, &span, carried, output_grads);
        set_float_mode(mode);
    }
    return finish(&arguments);
}

/* Read which dense layer's outer products are meant, and over how many steps. */
static const Operation *read_outer(Arguments *arguments, Span *span) {
    BoundNetwork *bound = read_network(arguments);
    int index = read_count(arguments, "index");
    int steps = read_count(arguments, "steps");
    if (PyErr_Occurred() || !REQUIRE(index < bound->network.count && 0 < steps && steps <= bound->steps)) return NULL;
    const Operation *op = bound->network.operations[index];
    *span = first_steps(bound, steps);
    return REQUIRE(op->is_outer && op->weight.grads && op->out.grad_lanes == op->out.lanes) ? op : NULL;
}

static PyObject *outer_gradient(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Span span = {0};
    const Operation *op = read_outer(&arguments, &span);
    span.first_lane = read_count(&arguments, "lane");
    if (all_read(&arguments, positional) && REQUIRE(span.first_lane < span.end_lane)) {
        span.end_lane = span.first_lane + 1;
        unsigned long mode = flush_denormals();
        kernels_of(module)->outer_gradient(op, &span);
        set_float_mode(mode);
    }
    return finish(&arguments);
}

static void read_step(Arguments *arguments, Rule *rule, Shared *shared) {
    shared->weights = read_array(arguments, "weights", "F[n]");
    shared->squares = read_array(arguments, "squares", "F[n]");
    shared->means = read_array(arguments, "means", "?F[n]");
    shared->target = read_array(arguments, "target", "?F[n]");
    shared->local = read_array(arguments, "local", "F[n]");
    shared->size = arguments->size['n'];

    arguments->size['k'] = 3;
    const float *by_lane = read_array(arguments, "by_lane", "f[k,l]");
    rule->lanes = arguments->size['l'];
    if (by_lane) {
        rule->scales = by_lane;
        rule->rates = by_lane + rule->lanes;
        rule->eps = by_lane + 2 * rule->lanes;
    }
    double square_decay = read_real(arguments, "square_decay");
    rule->square_decay = square_decay;
    rule->square_gain = 1 - square_decay;
    rule->mean_gain = 1 - read_real(arguments, "mean_decay");
    rule->tau = read_real(arguments, "tau");
    rule->start = read_real(arguments, "start");
    if (!PyErr_Occurred()) (void)REQUIRE(0 <= rule->start && rule->start <= 1);
}

static PyObject *update(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Rule rule;
    Shared shared;
    const float *grads = read_array(&arguments, "grads", "f[l,n]");
    read_step(&arguments, &rule, &shared);
    if (all_read(&arguments, positional)) {
        unsigned long mode = flush_denormals();
        kernels_of(module)->update(&rule, &shared, grads);
        set_float_mode(mode);
    }
    return finish(&arguments);
}

static PyObject *outer_update(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Span span = {0};
    Rule rule;
    Shared shared;
    const Operation *op = read_outer(&arguments, &span);
    if (!op) return NULL;
    arguments.size['l'] = span.end_lane;
    arguments.size['n'] = op->weight.size;
    read_step(&arguments, &rule, &shared);
    if (all_read(&arguments, positional)) {
        unsigned long mode = flush_denormals();
        kernels_of(module)->outer_update(op, &span, &rule, &shared);
        set_float_mode(mode);
    }
    return finish(&arguments);
}

static Batch read_batch(Arguments *arguments) {
    Batch layer;
    layer.inputs = read_array(arguments, "inputs", "f[r,i]");
    layer.weights = read_array(arguments, "weights", "f[i,o]");
    layer.rows = arguments->size['r'];
    layer.in = arguments->size['i'];
    layer.out = arguments->size['o'];
    return layer;
}

static PyObject *batch_forward(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Batch layer = read_batch(&arguments);
    const float *bias = read_array(&arguments, "bias", "f[o]");
    float *outputs = read_array(&arguments, "outputs", "F[r,o]");
    int relu = read_count(&arguments, "relu");
    if (all_read(&arguments, positional)) {
        unsigned long mode = flush_denormals();
        kernels_of(module)->batch_forward(&layer, bias, relu, outputs);
        set_float_mode(mode);
    }
    return finish(&arguments);
}

static PyObject *batch_backward(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Batch layer = read_batch(&arguments);
    const float *output_grads = read_array(&arguments, "output_grads", "f[r,o]");
    float *weight_grads = read_array(&arguments, "weight_grads", "?F[i,o]");
    float *bias_grads = read_array(&arguments, "bias_grads", "?F[o]");
    float *input_grads = read_array(&arguments, "input_grads", "?F[r,i]");
    int relu_below = read_count(&arguments, "relu_below");
    if (all_read(&arguments, positional) && REQUIRE(!weight_grads == !bias_grads)) {
        unsigned long mode = flush_denormals();
        if (weight_grads) kernels_of(module)->batch_weight_grads(&layer, output_grads, weight_grads, bias_grads);
        if (input_grads) kernels_of(module)->batch_input_grads(&layer, output_grads, relu_below, input_grads);
        set_float_mode(mode);
    }
    return finish(&arguments);
}

#define BY_KEYWORD(function) #function, (PyCFunction)(void (*)(void))function, METH_VARARGS | METH_KEYWORDS

static PyMethodDef methods[] = {
    {BY_KEYWORD(operation), "Bind an operation to its inputs and its parameters."},
    {BY_KEYWORD(network), "Bind a list of operations."},
    {BY_KEYWORD(write_pixels), "Put images on the first operation's tape."},
    {"forward", forward, METH_VARARGS,
     "forward(network, lanes, first, end): compute steps from the states on the tape."},
    {BY_KEYWORD(unroll), "Compute a whole pass from its first state."},
    {BY_KEYWORD(backward), "Write the gradients of the first steps of the last pass, and their squared norms."},
    {BY_KEYWORD(outer_gradient), "Build one lane's gradient of a dense layer that has left it as outer products."},
    {BY_KEYWORD(update),
     "Step on shared weights once for each lane, and copy them. by_lane has scales, rates and eps."},
    {BY_KEYWORD(outer_update), "The same, on the outer products of a dense layer's tapes."},
    {BY_KEYWORD(batch_forward), "Write a fully connected layer's outputs for a batch of rows."},
    {BY_KEYWORD(batch_backward), "Write those of its gradients that are not None."},
    {0},
};

static int offer(PyObject *parent, const char *name, const Kernels *kernels) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kernels", .m_size = sizeof kernels,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (!module) return 0;
    *(const Kernels **)PyModule_GetState(module) = kernels;
    int added = PyModule_AddObjectRef(parent, name, module) == 0;
    Py_DECREF(module);
    return added;
}

PyMODINIT_FUNC PyInit__kernels(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "a3c.engines.native._kernels", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    int ok = module && PyModule_AddStringConstant(module, "SOURCE_DIGEST", SOURCE_DIGEST) == 0 &&
             offer(module, "portable", &kernels_portable);
#if defined(__x86_64__)
    int has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
    if (ok && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        ok = offer(module, "avx2", &kernels_avx2);
    if (ok && has_avx512) ok = offer(module, "avx512", &kernels_avx512);
#endif
    if (!ok) Py_CLEAR(module);
    return module;
}
