/* The Python face of the kernels: one module of functions for each instruction set that this CPU can run.
 *
 * `conv` and `dense` check a layer's arrays once, and return a handle that keeps them. `forward` and `backward` then
 * run a whole tuple of handles in one call.
 *
 * The axes are l lanes and s steps; h, w and c the input's height, width and channels; y, x and o the output's; and
 * k the side of a convolution's kernel. A batch has r rows of i inputs, and n counts weights.
 */
#include "arguments.h"
#include "denormals.h"
#include "kernels.h"

static const Kernels *kernels_of(PyObject *module) { return *(const Kernels **)PyModule_GetState(module); }

static const char HANDLE[] = "a3c layer";

typedef struct {
    Layer layer;
    Arguments arguments;  // they hold the layer's arrays
} Handle;

static void free_handle(PyObject *capsule) {
    Handle *handle = PyCapsule_GetPointer(capsule, HANDLE);
    release(&handle->arguments);
    PyMem_Free(handle);
}

/* Null, with an exception set, if the object is no handle. */
static const Layer *layer_of(PyObject *capsule) {
    Handle *handle = capsule ? PyCapsule_GetPointer(capsule, HANDLE) : NULL;
    return handle ? &handle->layer : NULL;
}

static void read_shared_fields(Arguments *arguments, Layer *layer) {
    Tape *in = &layer->in, *out = &layer->out;
    in->pixels = read_array(arguments, "pixels", "?b[l,s,h,w,c]");
    in->values = read_array(arguments, "inputs", "?f[l,s,h,w,c]");
    in->sources = read_array(arguments, "input_sources", "?i[l,s,h,w]");
    in->grads = read_array(arguments, "input_grads", "?F[l,s,h,w,c]");
    out->values = read_array(arguments, "outputs", "F[l,s,y,x,o]");
    out->sources = read_array(arguments, "output_sources", "I[l,s,y,x]");
    out->grads = read_array(arguments, "output_grads", "F[l,s,y,x,o]");
    layer->bias = read_array(arguments, "bias", "F[o]");
    layer->bias_grads = read_array(arguments, "bias_grads", "F[l,o]");

    const int *size = arguments->size;
    in->lanes = out->lanes = size['l'];
    in->steps = out->steps = size['s'];
    in->height = size['h'], in->width = size['w'], in->channels = size['c'];
    out->height = size['y'], out->width = size['x'], out->channels = size['o'];
}

static int read_conv(Arguments *arguments, PyObject *positional, Layer *conv) {
    read_shared_fields(arguments, conv);
    conv->kind = CONV;
    conv->weights = read_array(arguments, "weights", "F[k,k,c,o]");
    conv->weight_grads = read_array(arguments, "weight_grads", "F[l,k,k,c,o]");
    conv->size = arguments->size['k'];
    conv->stride = read_count(arguments, "stride");
    conv->pixel_unit = read_real(arguments, "pixel_unit");

    const Tape *in = &conv->in, *out = &conv->out;
    return all_read(arguments, positional) &&
           REQUIRE(in->pixels ? in->channels % 4 == 0 && !in->grads : in->values && in->sources) &&
           REQUIRE(conv->stride > 0 && conv->stride <= conv->size) &&
           REQUIRE(conv->size <= in->height && conv->size <= in->width) &&
           REQUIRE(out->height == (in->height - conv->size) / conv->stride + 1) &&
           REQUIRE(out->width == (in->width - conv->size) / conv->stride + 1) &&
           REQUIRE(out->channels % PANEL == 0 && (!in->grads || in->channels % PANEL == 0)) &&
           REQUIRE((long)in->width * in->channels <= 1 << 16);
}

static int read_dense(Arguments *arguments, PyObject *positional, Layer *dense) {
    read_shared_fields(arguments, dense);
    dense->kind = DENSE;
    dense->weights = read_array(arguments, "weights", "F[c,h,w,o]");
    dense->sums = read_array(arguments, "sums", "F[l,s,o]");
    dense->square_norms = read_array(arguments, "square_norms", "D[l]");
    dense->relu = read_count(arguments, "relu");
    dense->relu_below = read_count(arguments, "relu_below");
    dense->first_position = read_count(arguments, "first_position");

    return all_read(arguments, positional) && REQUIRE(dense->in.values && dense->in.sources) &&
           REQUIRE(positions(&dense->out) == 1);
}

static PyObject *new_handle(PyObject *positional, PyObject *keywords, int (*read)(Arguments *, PyObject *, Layer *)) {
    Handle *handle = PyMem_Calloc(1, sizeof *handle);
    if (!handle) return PyErr_NoMemory();
    handle->arguments.keywords = keywords;
    PyObject *capsule = NULL;
    if (read(&handle->arguments, positional, &handle->layer)) capsule = PyCapsule_New(handle, HANDLE, free_handle);
    if (!capsule) {
        release(&handle->arguments);
        PyMem_Free(handle);
    }
    return capsule;
}

static PyObject *conv(PyObject *module, PyObject *positional, PyObject *keywords) {
    return new_handle(positional, keywords, read_conv);
}

static PyObject *dense(PyObject *module, PyObject *positional, PyObject *keywords) {
    return new_handle(positional, keywords, read_dense);
}

/* What a call returns once its kernels have run, or failed to. */
static PyObject *outcome(int ran) {
    if (PyErr_Occurred()) return NULL;
    return ran ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *forward(PyObject *module, PyObject *positional) {
    PyObject *handles;
    int first, end;
    if (!PyArg_ParseTuple(positional, "O!ii", &PyTuple_Type, &handles, &first, &end)) return NULL;
    const Kernels *kernels = kernels_of(module);
    unsigned long mode = flush_denormals();
    int ran = 1;
    for (Py_ssize_t i = 0; ran && i < PyTuple_Size(handles); i++) {
        const Layer *layer = layer_of(PyTuple_GetItem(handles, i));
        ran = layer && REQUIRE(0 <= first && first < end && end <= layer->in.steps);
        for (int step = first; ran && step < end; step++) ran = kernels->forward[layer->kind](layer, step);
    }
    set_float_mode(mode);
    return outcome(ran);
}

static PyObject *backward(PyObject *module, PyObject *positional) {
    PyObject *handles;
    int steps;
    if (!PyArg_ParseTuple(positional, "O!i", &PyTuple_Type, &handles, &steps)) return NULL;
    const Kernels *kernels = kernels_of(module);
    unsigned long mode = flush_denormals();
    int ran = 1;
    for (Py_ssize_t i = PyTuple_Size(handles) - 1; ran && i >= 0; i--) {
        const Layer *layer = layer_of(PyTuple_GetItem(handles, i));
        ran = layer && REQUIRE(0 < steps && steps <= layer->in.steps) && kernels->backward[layer->kind](layer, steps);
    }
    set_float_mode(mode);
    return outcome(ran);
}

static PyObject *update(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    const Layer *layer = layer_of(read_object(&arguments, "layer"));
    if (!layer) return NULL;
    arguments.size['l'] = layer->in.lanes;
    arguments.size['n'] = weight_count(layer);
    arguments.size['o'] = layer->out.channels;
    const float *summed_weights = read_array(&arguments, "summed_weight_grads", "?f[n]");
    const float *summed_bias = read_array(&arguments, "summed_bias_grads", "?f[o]");
    if (summed_weights) arguments.size['l'] = 1;

    Rule rule = {.lanes = arguments.size['l']};
    rule.scales = read_array(&arguments, "scales", "f[l]");
    rule.lr = read_real(&arguments, "lr");
    rule.alpha = read_real(&arguments, "alpha");
    rule.eps = read_real(&arguments, "eps");
    Parameter weights = {.local = layer->weights}, bias = {.local = layer->bias};
    weights.shared = read_array(&arguments, "weights", "F[n]");
    weights.squares = read_array(&arguments, "weight_squares", "F[n]");
    bias.shared = read_array(&arguments, "bias", "F[o]");
    bias.squares = read_array(&arguments, "bias_squares", "F[o]");
    int steps = read_count(&arguments, "steps");

    unsigned long mode = flush_denormals();
    int ran = all_read(&arguments, positional) && REQUIRE(0 < steps && steps <= layer->in.steps) &&
              REQUIRE(rule.eps >= 1e-30f) &&  // the Newton step of the root is NaN at zero
              REQUIRE(!summed_weights == !summed_bias);
    const Kernels *kernels = kernels_of(module);
    if (ran && summed_weights) {
        kernels->apply_grads(&rule, &weights, summed_weights, weight_count(layer));
        kernels->apply_grads(&rule, &bias, summed_bias, layer->out.channels);
    } else if (ran) {
        ran = kernels->update[layer->kind](layer, &rule, &weights, &bias, steps);
    }
    set_float_mode(mode);
    release(&arguments);
    return outcome(ran);
}

static Batch read_batch(Arguments *arguments) {
    Batch layer;
    layer.inputs = read_array(arguments, "inputs", "f[r,i]");
    layer.weights = read_array(arguments, "weights", "f[i,o]");
    layer.rows = arguments->size['r'], layer.in = arguments->size['i'], layer.out = arguments->size['o'];
    return layer;
}

static PyObject *batch_forward(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Batch layer = read_batch(&arguments);
    const float *bias = read_array(&arguments, "bias", "f[o]");
    float *outputs = read_array(&arguments, "outputs", "F[r,o]");
    int relu = read_count(&arguments, "relu");

    unsigned long mode = flush_denormals();
    int ran = all_read(&arguments, positional);
    if (ran) kernels_of(module)->batch_forward(&layer, bias, relu, outputs);
    set_float_mode(mode);
    release(&arguments);
    return outcome(ran);
}

static PyObject *batch_backward(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Batch layer = read_batch(&arguments);
    const float *output_grads = read_array(&arguments, "output_grads", "f[r,o]");
    float *weight_grads = read_array(&arguments, "weight_grads", "?F[i,o]");
    float *bias_grads = read_array(&arguments, "bias_grads", "?F[o]");
    float *input_grads = read_array(&arguments, "input_grads", "?F[r,i]");
    int relu_below = read_count(&arguments, "relu_below");

    unsigned long mode = flush_denormals();
    int ran = all_read(&arguments, positional) && REQUIRE(!weight_grads == !bias_grads);
    if (ran && weight_grads) kernels_of(module)->batch_weight_grads(&layer, output_grads, weight_grads, bias_grads);
    if (ran && input_grads) kernels_of(module)->batch_input_grads(&layer, output_grads, relu_below, input_grads);
    set_float_mode(mode);
    release(&arguments);
    return outcome(ran);
}

static PyObject *adam(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    Parameter parameter;
    parameter.shared = read_array(&arguments, "weights", "F[n]");
    parameter.squares = read_array(&arguments, "squares", "F[n]");
    parameter.local = read_array(&arguments, "local", "F[n]");
    float *means = read_array(&arguments, "means", "F[n]");
    float *target = read_array(&arguments, "target", "?F[n]");
    const float *grads = read_array(&arguments, "grads", "f[n]");
    Adam rule;
    rule.scale = read_real(&arguments, "scale");
    rule.mean_gain = read_real(&arguments, "mean_gain");
    rule.square_gain = read_real(&arguments, "square_gain");
    rule.rate = read_real(&arguments, "rate");
    rule.eps = read_real(&arguments, "eps");
    rule.tau = read_real(&arguments, "tau");

    unsigned long mode = flush_denormals();
    int ran = all_read(&arguments, positional);
    if (ran) kernels_of(module)->adam(&rule, &parameter, means, target, grads, arguments.size['n']);
    set_float_mode(mode);
    release(&arguments);
    return outcome(ran);
}

static PyObject *dense_gradient(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = {keywords};
    const Layer *layer = layer_of(read_object(&arguments, "layer"));
    if (!layer) return NULL;
    arguments.size['n'] = weight_count(layer);
    float *grads = read_array(&arguments, "grads", "F[n]");
    int first = read_count(&arguments, "first_lane"), end = read_count(&arguments, "end_lane");
    int steps = read_count(&arguments, "steps");

    unsigned long mode = flush_denormals();
    int ran = all_read(&arguments, positional) && REQUIRE(layer->kind == DENSE) &&
              REQUIRE(first < end && end <= layer->in.lanes) && REQUIRE(0 < steps && steps <= layer->in.steps) &&
              kernels_of(module)->dense_gradient(layer, first, end, steps, grads);
    set_float_mode(mode);
    release(&arguments);
    return outcome(ran);
}

/* Run a kernel on images [t,l,h,w,c] that belong on a tape of pixels from the step `first` on. */
static PyObject *with_images(PyObject *positional, PyObject *keywords, int (*kernel)(const Images *)) {
    Arguments arguments = {keywords};
    Images images;
    images.images = read_array(&arguments, "images", "b[t,l,h,w,c]");
    images.background = read_array(&arguments, "background", "?b[h,w,c]");
    images.pixels = read_array(&arguments, "pixels", "B[l,s,h,w,c]");
    images.first = read_count(&arguments, "first");
    images.count = arguments.size['t'];
    images.lanes = arguments.size['l'];
    images.steps = arguments.size['s'];
    images.bytes = (long)arguments.size['h'] * arguments.size['w'] * arguments.size['c'];

    int sound = all_read(&arguments, positional) && REQUIRE(images.count <= images.steps - images.first);
    PyObject *result = sound ? PyBool_FromLong(kernel(&images)) : NULL;
    release(&arguments);
    return result;
}

static PyObject *write_pixels(PyObject *module, PyObject *positional, PyObject *keywords) {
    return with_images(positional, keywords, kernels_of(module)->write_pixels);
}

static PyObject *holds_pixels(PyObject *module, PyObject *positional, PyObject *keywords) {
    return with_images(positional, keywords, kernels_of(module)->holds_pixels);
}

#define BY_KEYWORD(function) #function, (PyCFunction)(void (*)(void))function, METH_VARARGS | METH_KEYWORDS

static PyMethodDef methods[] = {
    {BY_KEYWORD(conv), "Return the handle of a convolution with ReLU."},
    {BY_KEYWORD(dense), "Return the handle of a fully connected layer."},
    {"forward", forward, METH_VARARGS, "forward(handles, first, end): compute the steps from first to before end."},
    {"backward", backward, METH_VARARGS, "backward(handles, steps): pass gradients from the last layer to the first."},
    {BY_KEYWORD(update), "Apply each lane's gradient, or a given sum, to a layer's shared weights, and refresh its own."},
    {BY_KEYWORD(batch_forward), "Write a fully connected layer's outputs for a batch of rows."},
    {BY_KEYWORD(batch_backward), "Write those of its gradients that are not None."},
    {BY_KEYWORD(adam), "Make a step of Adam on shared weights, copy them to local, and move their Polyak average."},
    {BY_KEYWORD(dense_gradient), "Write the gradient of a dense layer's weights, summed over some lanes."},
    {BY_KEYWORD(write_pixels), "Put images on a tape of pixels."},
    {BY_KEYWORD(holds_pixels), "Return whether write_pixels would leave the tape as it is."},
    {0},
};

static int offer(PyObject *parent, const char *name, const Kernels *kernels) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kernels", .m_size = sizeof kernels, .m_methods = methods};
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
    if (ok && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) ok = offer(module, "avx2", &kernels_avx2);
    if (ok && __builtin_cpu_supports("avx512f")) ok = offer(module, "avx512", &kernels_avx512);
#endif
    if (!ok) Py_CLEAR(module);
    return module;
}
