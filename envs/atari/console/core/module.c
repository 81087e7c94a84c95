/* Python's way to the console. Every argument is checked here, so that no call can crash. */
#include <Python.h>
#include <stdlib.h>

#include "game.h"
#include "handlers.h"

typedef struct {
    PyObject_HEAD
    Game *game;
    PyObject *streams;  // a list that keeps each lane's BitGenerator alive
} Console;

/* ---- Arguments ---- */

typedef struct {
    char *data;
    Py_ssize_t size;
} Bytes;

/* For the format "O&". A wheel that was built on Python 3.13 could not use "y#" on earlier ones. */
static int as_bytes(PyObject *object, Bytes *bytes) { return PyBytes_AsStringAndSize(object, &bytes->data, &bytes->size) == 0; }

/* Borrow a C-contiguous array of exactly `count` items, whose type is one of the struct module's `codes`. */
static bool borrow(PyObject *array, Py_buffer *view, const char *name, const char *codes, Py_ssize_t item_size,
                   Py_ssize_t count, bool written) {
    if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO) < 0) return false;
    bool typed = view->format[0] && !view->format[1] && strchr(codes, view->format[0]) && view->itemsize == item_size;
    bool aligned = (uintptr_t)view->buf % (count >= SIZE * SIZE ? 4 : item_size) == 0;
    if (typed && aligned && view->len == count * item_size && PyBuffer_IsContiguous(view, 'C') && !(written && view->readonly))
        return true;
    PyErr_Format(PyExc_ValueError, "%s must be a contiguous%s array of %zd items of type '%c'", name,
                 written ? ", writable" : "", count, codes[0]);
    PyBuffer_Release(view);
    return false;
}

static Lane *lane_of(Console *self, int index) {
    if (index >= 0 && index < self->game->count) return &self->game->lanes[index];
    PyErr_Format(PyExc_IndexError, "there is no lane %d among %d", index, self->game->count);
    return NULL;
}

static bool read_rules(const char *words, Py_ssize_t bytes, Rules *rules) {
    if (bytes <= (Py_ssize_t)sizeof rules->words) {
        rules->length = bytes / sizeof *rules->words;
        memcpy(rules->words, words, bytes);
        if (rules_are_sound(rules)) return true;
    }
    PyErr_SetString(PyExc_ValueError, "the rules are not a sound program");
    return false;
}

/* Raise what went wrong in a lane, rather than play another game than ale-py would. */
static bool is_sound(const Lane *lane) {
    if (lane->machine.out_of_memory) PyErr_NoMemory();
    else if (lane->machine.crashed)
        PyErr_SetString(PyExc_RuntimeError, "the game crashed on a jam or an unstable opcode, which the built-in console does not follow");
    return !PyErr_Occurred();
}

static const Video *video_named(const char *name) {
    if (!strcmp(name, "portable")) return &portable_video;
#ifdef __x86_64__
    if (!strcmp(name, "avx2") && __builtin_cpu_supports("avx2")) return &avx2_video;
#endif
    return NULL;
}

/* ---- The type ---- */

static void console_free(PyObject *object) {
    Console *self = (Console *)object;
    PyTypeObject *type = Py_TYPE(object);
    if (self->game) cartridge_free(&self->game->cartridge);
    free(self->game);
    Py_XDECREF(self->streams);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *console_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *NAMES[] = {"lanes", "rom", "scheme", "controller", "top_line", "hmove_blanks", "rules", "greys",
                            "frame_skip", "max_frames", "sticky_chance", "video", "plainly", NULL};
    int count, scheme, controller, top_line, hmove_blanks, frame_skip, max_frames, plainly;
    const char *video_name;
    Bytes rom, rules, greys;
    double sticky_chance;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iO&iiipO&O&iidsp", NAMES, &count, as_bytes, &rom, &scheme, &controller,
                                     &top_line, &hmove_blanks, as_bytes, &rules, as_bytes, &greys, &frame_skip,
                                     &max_frames, &sticky_chance, &video_name, &plainly))
        return NULL;
    const Video *video = video_named(video_name);
    if (count < 1 || (unsigned)controller > PADDLE_1 || (unsigned)top_line > 80 || frame_skip < 1 || !video ||
        greys.size != COLOURS * COLOURS || rom.size > 0x4000)
        return PyErr_Format(PyExc_ValueError, "an argument of the console is out of its range");

    Console *self = (Console *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    size_t size = sizeof(Game) + count * sizeof(Lane);
    Game *game = self->game = aligned_alloc(_Alignof(Game), size);
    if (game) memset(game, 0, size);
    else PyErr_NoMemory();
    if (game && !cartridge_init(&game->cartridge, (const uint8_t *)rom.data, rom.size, scheme))
        PyErr_Format(PyExc_ValueError, "a ROM of %zd bytes does not fit this kind of cartridge", rom.size);
    if (PyErr_Occurred() || !read_rules(rules.data, rules.size, &game->rules) || !(self->streams = PyList_New(count))) {
        Py_DECREF(self);
        return NULL;
    }
    game->count = count;
    game->controller = controller;
    game->frame_skip = frame_skip;
    game->max_frames = max_frames;
    game->sticky_chance = sticky_chance;
    game->plainly = plainly;
    memcpy(game->greys.of_maximum, greys.data, greys.size);
    for (int colour = 0; colour < COLOURS; colour++) game->greys.alone[colour] = game->greys.of_maximum[colour][colour];
    for (int index = 0; index < count; index++) {
        Machine *m = &game->lanes[index].machine;
        m->cartridge = &game->cartridge;
        m->video = video;
        m->log = game->log;
        m->tia.top_line = top_line;
        m->tia.hmove_blanks = hmove_blanks;
        PyList_SetItem(self->streams, index, Py_NewRef(Py_None));
        lane_reset(&game->lanes[index], 0);
        if (!is_sound(&game->lanes[index])) {
            Py_DECREF(self);
            return NULL;
        }
    }
    return (PyObject *)self;
}

/* Parse a lane's index and the other arguments, or return from the method. */
#define PARSE(format, ...) \
    Console *self = (Console *)object; \
    int index; \
    if (!PyArg_ParseTuple(args, "i" format, &index, ##__VA_ARGS__)) return NULL; \
    Lane *lane = lane_of(self, index); \
    if (!lane) return NULL

static bool can_act(Console *self, const Lane *lane) {
    if (self->game->sticky_chance && !lane->sticky_stream) PyErr_SetString(PyExc_ValueError, "sticky actions need a stream");
    return !PyErr_Occurred();
}

static PyObject *use_stream(PyObject *object, PyObject *args) {
    PyObject *generator;
    PARSE("O", &generator);
    PyObject *capsule = PyObject_GetAttrString(generator, "capsule");
    BitGenerator *stream = capsule ? PyCapsule_GetPointer(capsule, "BitGenerator") : NULL;
    Py_XDECREF(capsule);
    if (!stream) return NULL;
    lane->sticky_stream = stream;
    PyList_SetItem(self->streams, index, Py_NewRef(generator));
    return Py_NewRef(Py_None);
}

static PyObject *reset(PyObject *object, PyObject *args) {
    unsigned char timer;
    PARSE("b", &timer);
    lane_reset(lane, timer);
    return is_sound(lane) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *hold(PyObject *object, PyObject *args) {
    int buttons, frames, counted = 0;
    PARSE("ii|i", &buttons, &frames, &counted);
    while (frames-- > 0) lane_hold(self->game, lane, buttons);
    lane->held = 0;
    lane->frames += counted;
    return is_sound(lane) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *act(PyObject *object, PyObject *args) {
    int buttons, frames;
    PARSE("ii", &buttons, &frames);
    if (!can_act(self, lane)) return NULL;
    long reward = 0;
    while (frames-- > 0) reward += lane_act(self->game, lane, buttons);
    return is_sound(lane) ? PyLong_FromLong(reward) : NULL;
}

static PyObject *run_rules(PyObject *object, PyObject *args) {
    Bytes words;
    Rules rules;
    PARSE("O&", as_bytes, &words);
    if (!read_rules(words.data, words.size, &rules)) return NULL;
    follow_rules(&rules, lane->machine.ram, lane->variables);
    return PyLong_FromLong(lane->variables[VARIABLES - 1]);
}

static PyObject *fill_stack(PyObject *object, PyObject *args) {
    PyObject *array;
    Py_buffer observation;
    PARSE("O", &array);
    if (!borrow(array, &observation, "the observation", "B", 1, sizeof lane->stack, true)) return NULL;
    lane_fill_stack(self->game, lane, observation.buf);
    PyBuffer_Release(&observation);
    return Py_NewRef(Py_None);
}

static PyObject *status(PyObject *object, PyObject *args) {
    PARSE("");
    return Py_BuildValue("iNi", lives_of(lane), PyBool_FromLong(lane->variables[OVER]), lane->frames);
}

static PyObject *ram(PyObject *object, PyObject *args) {
    Bytes replacement = {NULL, 128};
    PARSE("|O&", as_bytes, &replacement);
    Py_ssize_t size = replacement.size;
    if (size != 128) return PyErr_Format(PyExc_ValueError, "the RAM has 128 bytes, not %zd", size);
    if (replacement.data) memcpy(lane->machine.ram, replacement.data, size);
    return PyBytes_FromStringAndSize((const char *)lane->machine.ram, size);
}

static PyObject *screen(PyObject *object, PyObject *args) {
    PARSE("");
    Tia *tia = &lane->machine.tia;
    return PyBytes_FromStringAndSize((const char *)tia->screens[tia->current], sizeof *tia->screens);
}

static PyObject *trace_frame(PyObject *object, PyObject *args) {
    PARSE("");
    Machine copy = lane->machine, *m = &copy;
    PyObject *trace = PyList_New(0);
    begin_frame(m);
    m->frame_ended = false;
    m->instructions = 0;
    while (trace && !m->frame_ended && m->instructions < MOST_INSTRUCTIONS) {
        int length;
        const char *name = handler_name(m, &length);
        PyObject *entry = Py_BuildValue("sii", name, m->cpu.pc, length);
        if (!entry || PyList_Append(trace, entry) < 0) Py_CLEAR(trace);
        Py_XDECREF(entry);
        step_plainly(m);
    }
    return trace;
}

static bool step_lanes(Console *self, const Py_buffer *arrays, int choices, const uint8_t *buttons) {
    Game *game = self->game;
    const int64_t *actions = arrays[0].buf;
    const bool *playing = arrays[6].buf;
    for (int i = 0; i < game->count; i++) {
        if (playing && !playing[i]) continue;
        if (actions[i] < 0 || actions[i] >= choices) {
            PyErr_Format(PyExc_ValueError, "action %lld is not one of this game's %d", (long long)actions[i], choices);
            return false;
        }
        if (!can_act(self, &game->lanes[i])) return false;
    }
    for (int i = 0; i < game->count; i++) {
        if (playing && !playing[i]) continue;
        Outcome outcome = lane_step(game, &game->lanes[i], buttons[actions[i]], (uint32_t *)arrays[1].buf + i * SIZE * SIZE);
        ((double *)arrays[2].buf)[i] = outcome.reward;
        ((bool *)arrays[3].buf)[i] = outcome.terminated;
        ((bool *)arrays[4].buf)[i] = outcome.truncated;
        ((bool *)arrays[5].buf)[i] = outcome.life_lost;
        if (!is_sound(&game->lanes[i])) return false;
    }
    return true;
}

static PyObject *step(PyObject *object, PyObject *args) {
    static const struct {
        const char *name, *codes;
        int item_size, items_per_lane;
        bool written;
    } WANTED[] = {{"actions", "lq", 8, 1, false}, {"observations", "B", 1, 4 * SIZE * SIZE, true},
                  {"rewards", "d", 8, 1, true},   {"terminated", "?", 1, 1, true},
                  {"truncated", "?", 1, 1, true}, {"life_lost", "?", 1, 1, true},
                  {"playing", "?", 1, 1, false}};
    Console *self = (Console *)object;
    PyObject *given[7];
    Bytes buttons;
    if (!PyArg_ParseTuple(args, "O&OOOOOOO", as_bytes, &buttons, given, given + 1, given + 2, given + 3, given + 4,
                          given + 5, given + 6))
        return NULL;
    Py_buffer arrays[7] = {0};
    int wanted = given[6] == Py_None ? 6 : 7, got = 0;
    while (got < wanted && borrow(given[got], arrays + got, WANTED[got].name, WANTED[got].codes, WANTED[got].item_size,
                                  (Py_ssize_t)WANTED[got].items_per_lane * self->game->count, WANTED[got].written))
        got++;
    bool stepped = got == wanted && step_lanes(self, arrays, buttons.size, (const uint8_t *)buttons.data);
    while (got--) PyBuffer_Release(arrays + got);
    return stepped ? Py_NewRef(Py_None) : NULL;
}

static PyObject *preprocess_seconds(PyObject *object, PyObject *unused) {
    return PyFloat_FromDouble(((Console *)object)->game->preprocess_seconds);
}

static PyMethodDef METHODS[] = {
    {"use_stream", use_stream, METH_VARARGS, "use_stream(lane, bit_generator): decide sticky actions by this one."},
    {"reset", reset, METH_VARARGS, "reset(lane, timer): reset the machine, but not its RAM."},
    {"hold", hold, METH_VARARGS, "hold(lane, buttons, frames, counted=0): run frames, of which `counted` are the episode's."},
    {"act", act, METH_VARARGS, "act(lane, buttons, frames): play frames as an agent does, and return their reward."},
    {"run_rules", run_rules, METH_VARARGS, "run_rules(lane, rules): run a program once, and return the last variable."},
    {"fill_stack", fill_stack, METH_VARARGS, "fill_stack(lane, observation): make the present screen all four frames."},
    {"status", status, METH_VARARGS, "status(lane): the lives, whether the game is over, and the episode's frames."},
    {"ram", ram, METH_VARARGS, "ram(lane, replacement=None): the 128 bytes."},
    {"screen", screen, METH_VARARGS, "screen(lane): 210 rows of 160 palette indices."},
    {"trace_frame", trace_frame, METH_VARARGS, "trace_frame(lane): each (handler, address, length) of a frame to come."},
    {"step", step, METH_VARARGS,
     "step(buttons_by_action, actions, observations, rewards, terminated, truncated, life_lost, playing)"},
    {"preprocess_seconds", preprocess_seconds, METH_NOARGS, "The time spent on observations so far."},
    {0}};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "envs.atari.console._core", .m_size = -1};
    static PyType_Slot slots[] = {{Py_tp_new, console_new}, {Py_tp_dealloc, console_free}, {Py_tp_methods, METHODS}, {0}};
    static PyType_Spec spec = {"envs.atari.console._core.Console", sizeof(Console), 0, Py_TPFLAGS_DEFAULT, slots};
    const Video *avx2 = video_named("avx2");
    portable_video.prepare();
    if (avx2) avx2->prepare();

#define AS_WORD(name) #name " "
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
    if (!module || !type || PyModule_AddObjectRef(module, "Console", type) < 0 ||
        PyModule_AddStringConstant(module, "VIDEOS", avx2 ? "avx2 portable" : "portable") < 0 ||
        PyModule_AddStringConstant(module, "RULE_OPERATIONS", RULE_OPERATIONS(AS_WORD)) < 0 ||
        PyModule_AddStringConstant(module, "SOURCE_DIGEST", SOURCE_DIGEST) < 0)
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
