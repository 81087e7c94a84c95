/* Bind a network once: check each operation, and give it all the memory that it will ever use.
 *
 * Python gets a capsule for each operation and one for the network. Each keeps alive what it points to.
 */
#pragma once
#include <stdlib.h>

#include "arguments.h"
#include "network.h"

static const Kernels *kernels_of(PyObject *module) { return *(const Kernels **)PyModule_GetState(module); }

static const char OPERATION[] = "a3c operation";
static const char NETWORK[] = "a3c network";

/* What a capsule owns. */
typedef struct {
    Arguments arguments;  // the arrays that it has borrowed
    PyObject *others;     // a tuple of the capsules that it points into
    void *blocks[8];
    int allocated;
} Owner;

typedef struct {
    Owner owner;
    Operation operation;
    size_t scratch;
} BoundOperation;

typedef struct {
    Owner owner;
    Network network;
    int lanes, steps;  // that the last pass has reached
} BoundNetwork;

/* The memory is not touched, so the pages that a sparse tape never reaches cost nothing. */
static void *allocate(Owner *owner, size_t bytes) {
    void *block = NULL;
    if (PyErr_Occurred() || !bytes) return NULL;
    if (posix_memalign(&block, 64, bytes) != 0) return PyErr_NoMemory();
    return owner->blocks[owner->allocated++] = block;
}

static void free_owner(Owner *owner) {
    release(&owner->arguments);
    Py_XDECREF(owner->others);
    while (owner->allocated) free(owner->blocks[--owner->allocated]);
    PyMem_Free(owner);
}

static void free_capsule(PyObject *capsule) { free_owner(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))); }

static PyObject *capsule_of(Owner *owner, const char *name) {
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(owner, name, free_capsule);
    if (!capsule) free_owner(owner);
    return capsule;
}

/* Read a tuple of operations, keep it, and return its length. */
static int read_operations(Owner *owner, const char *name) {
    PyObject *tuple = read_object(&owner->arguments, name);
    Py_ssize_t count = tuple ? PyTuple_Size(tuple) : 0;
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        PyCapsule_GetPointer(PyTuple_GetItem(tuple, i), OPERATION);
    if (PyErr_Occurred()) return 0;
    owner->others = Py_NewRef(tuple);
    return count;
}

static BoundOperation *operation_in(const Owner *owner, int index) {
    return PyCapsule_GetPointer(PyTuple_GetItem(owner->others, index), OPERATION);
}

static const Kind *read_kind(Arguments *arguments, const Kernels *kernels) {
    PyObject *name = read_object(arguments, "kind");
    if (!name) return NULL;
    for (const Kind *kind = kernels->kinds; kind->name && PyUnicode_Check(name); kind++)
        if (PyUnicode_CompareWithASCIIString(name, kind->name) == 0) return kind;
    PyErr_Format(PyExc_ValueError, "the argument kind names no operation: %R", name);
    return NULL;
}

static void read_tape(Arguments *arguments, Tape *tape) {
    arguments->size['l'] = tape->lanes = read_count(arguments, "lanes");
    arguments->size['s'] = tape->steps = read_count(arguments, "steps");
    arguments->size['h'] = tape->height = read_count(arguments, "height");
    arguments->size['w'] = tape->width = read_count(arguments, "width");
    arguments->size['c'] = tape->channels = read_count(arguments, "channels");
    tape->values = read_array(arguments, "values", "?F[l,s,h,w,c]");
    tape->grad_lanes = read_count(arguments, "grad_lanes");
    tape->activation = read_count(arguments, "activation");
    tape->slope = read_real(arguments, "slope");
}

static void read_fields(Arguments *arguments, Operation *op) {
    op->stage = read_count(arguments, "stage");
    op->is_outer = read_count(arguments, "is_outer");
    arguments->size['g'] = op->is_outer ? 1 : op->out.lanes;
    op->weight.values = read_array(arguments, "weight", "?f[n]");
    op->weight.grads = read_array(arguments, "weight_grads", "?F[g,n]");
    op->weight.size = arguments->size['n'];
    op->bias.values = read_array(arguments, "bias", "?f[o]");
    op->bias.grads = read_array(arguments, "bias_grads", "?F[l,o]");
    op->bias.size = arguments->size['o'];
    op->table = read_array(arguments, "table", "?i[t]");
    op->table_size = arguments->size['t'];

    arguments->size['v'] = sizeof op->window / sizeof(int);
    arguments->size['k'] = sizeof op->constants / sizeof(float);
    const int32_t *window = read_array(arguments, "window", "i[v]");
    const float *constants = read_array(arguments, "constants", "f[k]");
    if (window) memcpy(&op->window, window, sizeof op->window);
    if (constants) memcpy(op->constants, constants, sizeof op->constants);
}

static int is_sound(const Operation *op) {
    const Tape *out = &op->out;
    const Window *window = &op->window;
    for (int i = 0; i < op->inputs; i++)
        if (!REQUIRE(op->in[i]->lanes == out->lanes && op->in[i]->steps == out->steps)) return 0;
    return REQUIRE(out->lanes && out->steps && out->height && out->width && out->channels) &&
           REQUIRE((double)out->steps * out->height * out->width <= INT32_MAX) &&
           REQUIRE(out->grad_lanes <= 1 || out->grad_lanes == out->lanes) &&
           REQUIRE(out->activation < ACTIVATIONS && op->stage < STAGES) &&
           REQUIRE(window->height > 0 && window->width > 0 && window->stride_y > 0 && window->stride_x > 0) &&
           REQUIRE(window->pad_y >= 0 && window->pad_x >= 0) &&
           REQUIRE((op->weight.values || !op->weight.grads) && (op->bias.values || !op->bias.grads)) &&
           REQUIRE(op->kind->is_dense || !op->is_outer) && REQUIRE(op->kind->layout != LINES || !out->grad_lanes) &&
           REQUIRE(op->kind->needs(op).fits);
}

static void make_all_fresh(const Tape *tape) {
    for (long lane = 0; lane < tape->lanes; lane++) {
        for (int step = 0; step <= tape->steps; step++)
            tape->starts[lane * (tape->steps + 1) + step] = step * positions(tape);
        for (long row = 0; row < most_rows(tape); row++) tape->sources[lane * most_rows(tape) + row] = row;
    }
}

static void allocate_tape(Owner *owner, Operation *op) {
    Tape *out = &op->out;
    Layout layout = op->kind->layout;
    size_t rows = out->lanes * most_rows(out);
    size_t source_bytes = sizeof(int32_t) * (layout == LINES ? rows / out->width : rows);
    size_t start_bytes = sizeof(int32_t) * out->lanes * (out->steps + 1);
    out->sources = layout == AS_INPUT ? op->in[0]->sources : allocate(owner, source_bytes + SLACK);
    out->starts = layout == AS_INPUT ? op->in[0]->starts : allocate(owner, start_bytes);
    if (layout == BY_TWINS) out->origins = allocate(owner, sizeof(Origin) * rows);
    if (layout == LINES) out->lines = allocate(owner, rows * out->channels + SLACK);
    else if (!out->values) out->values = allocate(owner, sizeof(float) * rows * out->channels);
    out->grads = allocate(owner, sizeof(float) * out->grad_lanes * most_rows(out) * out->channels);
    out->unit = op->constants[0];
    if (PyErr_Occurred() || layout == AS_INPUT) return;

    memset(out->starts, 0, start_bytes);
    if (layout == LINES) memset(out->sources, 0, source_bytes);
    if (layout == ALL_FRESH) make_all_fresh(out);
}

static PyObject *operation(PyObject *module, PyObject *positional, PyObject *keywords) {
    BoundOperation *bound = PyMem_Calloc(1, sizeof *bound);
    if (!bound) return PyErr_NoMemory();
    Owner *owner = &bound->owner;
    Operation *op = &bound->operation;
    owner->arguments.keywords = keywords;
    op->kind = read_kind(&owner->arguments, kernels_of(module));
    op->inputs = read_operations(owner, "inputs");
    read_tape(&owner->arguments, &op->out);
    read_fields(&owner->arguments, op);
    if (all_read(&owner->arguments, positional) && REQUIRE(op->inputs <= MOST_INPUTS)) {
        for (int i = 0; i < op->inputs; i++) op->in[i] = &operation_in(owner, i)->operation.out;
        if (is_sound(op)) {
            Needs needs = op->kind->needs(op);
            allocate_tape(owner, op);
            op->memory = allocate(owner, needs.memory);
            bound->scratch = needs.scratch;
        }
    }
    return capsule_of(owner, OPERATION);
}

/* Whether each of an operation's inputs is in the list, and is computed before it. */
static int follows_its_inputs(const Network *network, int index) {
    const Operation *op = network->operations[index];
    int found = 0;
    for (int i = 0; i < op->inputs; i++)
        for (int earlier = 0; earlier < index; earlier++)
            found +=
                op->in[i] == &network->operations[earlier]->out && network->operations[earlier]->stage <= op->stage;
    return found == op->inputs;
}

/* The tape of the operation at an index that an argument gives, which must be a vector. None gives null. */
static const Tape *read_vector(Owner *owner, const Network *network, const char *name) {
    if (!PyErr_Occurred() && PyDict_GetItemString(owner->arguments.keywords, name) == Py_None) {
        read_object(&owner->arguments, name);
        return NULL;
    }
    int index = read_count(&owner->arguments, name);
    if (PyErr_Occurred() || !REQUIRE(index < network->count)) return NULL;
    const Operation *op = network->operations[index];
    return REQUIRE(op->kind->layout == ALL_FRESH && positions(&op->out) == 1) ? &op->out : NULL;
}

static PyObject *network(PyObject *module, PyObject *positional, PyObject *keywords) {
    BoundNetwork *bound = PyMem_Calloc(1, sizeof *bound);
    if (!bound) return PyErr_NoMemory();
    Owner *owner = &bound->owner;
    Network *network = &bound->network;
    owner->arguments.keywords = keywords;
    network->count = read_operations(owner, "operations");
    network->operations = allocate(owner, sizeof(Operation *) * network->count);
    size_t scratch = 64;
    for (int i = 0; !PyErr_Occurred() && i < network->count; i++) {
        const Tape *first = &operation_in(owner, 0)->operation.out;
        const Tape *out = &(network->operations[i] = &operation_in(owner, i)->operation)->out;
        if (!REQUIRE(out->lanes == first->lanes && out->steps == first->steps && follows_its_inputs(network, i))) break;
        if (operation_in(owner, i)->scratch > scratch) scratch = operation_in(owner, i)->scratch;
    }
    network->outputs = read_vector(owner, network, "outputs");
    const Tape *state = network->state = read_vector(owner, network, "state");
    const Tape *next = network->next_state = read_vector(owner, network, "next_state");
    if (all_read(&owner->arguments, positional) && REQUIRE(network->outputs) &&
        REQUIRE(state ? next && next->channels == state->channels : !next))
        network->scratch = allocate(owner, scratch);
    return capsule_of(owner, NETWORK);
}
