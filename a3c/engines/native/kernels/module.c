/* The Python face of the kernels: one module of functions for each instruction set that this CPU can run. */
#include "arguments.h"
#include "kernels.h"

/* Decaying statistics reach the denormals, which are many times slower. Flush them while a kernel runs. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 };
static unsigned long float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(unsigned long mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
static unsigned long float_mode(void) {
    unsigned long mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(unsigned long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_DENORMALS = 0 };
static unsigned long float_mode(void) { return 0; }
static void set_float_mode(unsigned long mode) {}
#endif

/* Every layer's call begins with its two tapes. Axes: lanes, steps, then height, width and channels in and out. */
#define TAPES                                                                                  \
    "pixels:?b[l,s,h,w,c] inputs:?f[l,s,h,w,c] input_sources:?i[l,s,h,w] input_grads:?F[l,s,h,w,c] " \
    "outputs:F[l,s,y,x,o] output_sources:I[l,s,y,x] output_grads:F[l,s,y,x,o] "
enum { REST = 7 };

typedef struct {
    const Kernels *kernels;
    Tape in, out;
    const int *size;
    void *const *data;     // the arguments after the tapes
    const double *number;
} Call;

/* These return what is wrong with the call, or null once they have made it. */
static const char NO_MEMORY[] = "";
#define REQUIRE(condition) if (!(condition)) return "the kernel requires that " #condition
#define RUN(kernel, ...) return call->kernels->kernel(__VA_ARGS__) ? NULL : NO_MEMORY
#define RUN_EACH_STEP(kernel, ...)                                                         \
    for (; step < end; step++) if (!call->kernels->kernel(__VA_ARGS__)) return NO_MEMORY; \
    return NULL

static const char *check_conv(const Call *call, const Conv *conv) {
    const Tape *in = &call->in, *out = &call->out;
    REQUIRE(in->pixels ? in->channels % 4 == 0 && !in->grads : in->values && in->sources);
    REQUIRE(conv->stride > 0 && conv->stride <= conv->size && conv->size <= in->height && conv->size <= in->width);
    REQUIRE(out->height == (in->height - conv->size) / conv->stride + 1);
    REQUIRE(out->width == (in->width - conv->size) / conv->stride + 1);
    REQUIRE(out->channels % PANEL == 0 && conv->size * conv->size * in->channels % PANEL == 0);
    REQUIRE((long)in->width * in->channels <= 1 << 16);
    return NULL;
}

static const char *check_dense(const Call *call) {
    REQUIRE(call->in.values && call->in.sources && positions(&call->out) == 1);
    return NULL;
}

#define CONV_FORWARD TAPES "weights:f[k,k,c,o] bias:f[o] stride:int pixel_unit:real step:int count:int"
static const char *conv_forward(const Call *call) {
    Conv conv = {call->size['k'], call->number[2], call->number[3], call->data[0], call->data[1]};
    long step = call->number[4], end = step + call->number[5];
    const char *fault = check_conv(call, &conv);
    if (fault) return fault;
    REQUIRE(step < end && end <= call->in.steps);
    RUN_EACH_STEP(conv_forward, &conv, &call->in, &call->out, step);
}

#define CONV_BACKWARD TAPES "weights:f[k,k,c,o] stride:int pixel_unit:real steps:int " \
                            "weight_grads:F[l,k,k,c,o] bias_grads:F[l,o]"
static const char *conv_backward(const Call *call) {
    Conv conv = {call->size['k'], call->number[1], call->number[2], call->data[0], NULL};
    int steps = call->number[3];
    const char *fault = check_conv(call, &conv);
    if (fault) return fault;
    REQUIRE(steps <= call->in.steps);
    RUN(conv_backward, &conv, &call->in, &call->out, steps, call->data[4], call->data[5]);
}

#define DENSE_FORWARD TAPES "weights:f[c,h,w,o] bias:f[o] relu:int sums:F[l,s,o] step:int count:int"
static const char *dense_forward(const Call *call) {
    Dense dense = {call->number[2], call->data[0], call->data[1]};
    long step = call->number[4], end = step + call->number[5];
    if (check_dense(call)) return check_dense(call);
    REQUIRE(step < end && end <= call->in.steps);
    RUN_EACH_STEP(dense_forward, &dense, &call->in, &call->out, call->data[3], step);
}

#define DENSE_BACKWARD TAPES "weights:f[c,h,w,o] relu:int relu_below:int steps:int bias_grads:F[l,o] square_norms:D[l]"
static const char *dense_backward(const Call *call) {
    Dense dense = {call->number[1], call->data[0], NULL, call->number[2]};
    int steps = call->number[3];
    if (check_dense(call)) return check_dense(call);
    REQUIRE(steps <= call->in.steps);
    RUN(dense_backward, &dense, &call->in, &call->out, steps, call->data[4], call->data[5]);
}

#define RULE "scales:f[l] lr:real alpha:real eps:real "
static Update read_update(const Call *call) {
    const double *number = call->number;
    return (Update){number[1], number[2], number[3], call->size['l'], call->data[0], call->data[4], call->data[5], call->data[6]};
}

#define DENSE_UPDATE TAPES RULE "weights:F[c,h,w,o] squares:F[c,h,w,o] copy:F[c,h,w,o] steps:int first_position:int"
static const char *dense_update(const Call *call) {
    Update update = read_update(call);
    int steps = call->number[7];
    if (check_dense(call)) return check_dense(call);
    REQUIRE(steps <= call->in.steps && update.eps >= 1e-30f);
    RUN(dense_update, &update, &call->in, &call->out, steps, call->number[8]);
}

#define UPDATE RULE "weights:F[n] squares:F[n] copy:F[n] grads:f[l,n]"
static const char *update(const Call *call) {
    Update update = read_update(call);
    REQUIRE(update.eps >= 1e-30f);  // the Newton step is NaN at zero
    call->kernels->update(&update, call->data[7], call->size['n']);
    return NULL;
}

static PyObject *dispatch(PyObject *module, PyObject *const *args, Py_ssize_t given, const char *signature,
                          const char *(*body)(const Call *)) {
    Arguments parsed;
    if (!parse(&parsed, signature, args, given)) return NULL;
    int *size = parsed.size, rest = body == update ? 0 : REST;
    void **data = parsed.data;
    Call call = {*(const Kernels **)PyModule_GetState(module),
                 {size['l'], size['s'], size['h'], size['w'], size['c'], data[0], data[1], data[2], data[3]},
                 {size['l'], size['s'], size['y'], size['x'], size['o'], NULL, data[4], data[5], data[6]},
                 size, data + rest, parsed.number + rest};
    unsigned long mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    const char *fault = body(&call);
    set_float_mode(mode);
    release(&parsed);
    if (fault == NO_MEMORY) return PyErr_NoMemory();
    if (fault) return PyErr_Format(PyExc_ValueError, "%s", fault);
    Py_RETURN_NONE;
}

#define EACH_KERNEL(X)                                                                                   \
    X(conv_forward, CONV_FORWARD) X(conv_backward, CONV_BACKWARD) X(dense_forward, DENSE_FORWARD)        \
    X(dense_backward, DENSE_BACKWARD) X(dense_update, DENSE_UPDATE) X(update, UPDATE)
#define FUNCTION(name, signature)                                                        \
    static PyObject *py_##name(PyObject *module, PyObject *const *args, Py_ssize_t given) { \
        return dispatch(module, args, given, signature, name);                           \
    }
#define METHOD(name, signature) {#name, (PyCFunction)(void (*)(void))py_##name, METH_FASTCALL, signature},

EACH_KERNEL(FUNCTION)
static PyMethodDef methods[] = {EACH_KERNEL(METHOD){0}};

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
