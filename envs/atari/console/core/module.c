/* Python's way to the console. Every argument is a keyword and is checked here, so that no call can crash. */
#include "arguments.h"

#include <stdlib.h>

#include "game.h"
#include "handlers.h"
#include "threads.h"

typedef struct {
    PyObject_HEAD
    Game *game;
    Lane *lanes;
    int count;
    bool busy;  // a call is under way, which may have let go of the GIL
} Console;

/* ---- Checks ---- */

static const Video *const *videos(void) {
#if defined(__x86_64__)
    static const Video *const BEST_FIRST[] = {&avx2_video, &portable_video, NULL};
    return BEST_FIRST + !__builtin_cpu_supports("avx2");
#elif defined(__aarch64__)
    static const Video *const BEST_FIRST[] = {&neon_video, &portable_video, NULL};
    return BEST_FIRST;
#else
    static const Video *const BEST_FIRST[] = {&portable_video, NULL};
    return BEST_FIRST;
#endif
}

static const Video *read_video(Arguments *arguments) {
    PyObject *name = read_object(arguments, "video");
    for (const Video *const *video = videos(); name && PyUnicode_Check(name) && *video; video++)
        if (!PyUnicode_CompareWithASCIIString(name, (*video)->name)) return *video;
    if (name) PyErr_Format(PyExc_ValueError, "this processor has no video %R", name);
    return NULL;
}

static void read_rules(Arguments *arguments, Rules *rules) {
    const int32_t *words = read_array(arguments, "rules", "i[w]");
    if (!words) return;
    rules->length = arguments->size['w'];
    if (rules->length <= LONGEST_RULES) memcpy(rules->words, words, rules->length * sizeof *words);
    if (rules->length > LONGEST_RULES || !rules_are_sound(rules))
        PyErr_SetString(PyExc_ValueError, "the rules are not a sound program");
}

static Lane *read_lane(Console *self, Arguments *arguments) {
    int index = read_count(arguments, "lane");
    if (index < self->count) return &self->lanes[index];
    PyErr_Format(PyExc_IndexError, "there is no lane %d among %d", index, self->count);
    return NULL;
}

/* A stack is written as words, so it must be aligned as they are. */
static uint8_t *read_observations(const Game *game, Arguments *arguments, const char *name, bool of_all_lanes) {
    static const char *const TYPES[2][2] = {{"B[s,s,f]", "B[n,s,s,f]"}, {"B[r]", "B[n,r]"}};
    uint8_t *observations = read_array(arguments, name, TYPES[game->observes_ram][of_all_lanes]);
    if (!game->observes_ram && (uintptr_t)observations % sizeof(uint32_t))
        PyErr_Format(PyExc_ValueError, "the argument %s is not aligned to four bytes", name);
    return observations;
}

/* Raise what went wrong in a lane, rather than play another game than ale-py would. */
static bool is_sound(const Lane *lane) {
    const Machine *m = &lane->progress.machine;
    if (m->wiring.out_of_memory) PyErr_NoMemory();
    else if (m->crashed)
        PyErr_SetString(PyExc_RuntimeError,
                        "the game crashed on a jam or an unstable opcode, which the built-in console does not follow");
    return !PyErr_Occurred();
}

static PyObject *none_if(bool sound) { return sound ? Py_NewRef(Py_None) : NULL; }

/* ---- Making one ---- */

static void *allocate_zeroed(size_t size) {
    size = (size + 63) / 64 * 64;
    void *memory = aligned_alloc(64, size);
    return memory ? memset(memory, 0, size) : PyErr_NoMemory();
}

static bool set_up(Console *self, Arguments *arguments, PyObject *positional) {
    Game *game = self->game = allocate_zeroed(sizeof(Game));
    if (!game) return false;
    arguments->size['c'] = COLOURS;
    int count = read_count(arguments, "lanes");
    const uint8_t *rom = read_array(arguments, "rom", "b[m]");
    int scheme = read_count(arguments, "scheme");
    int top_line = read_count(arguments, "top_line");
    bool hmove_blanks = read_count(arguments, "hmove_blanks");
    bool plainly = read_count(arguments, "plainly");
    const uint8_t *greys = read_array(arguments, "greys", "b[c,c]");
    game->controller = read_count(arguments, "controller");
    game->frame_skip = read_count(arguments, "frame_skip");
    game->max_frames = read_count(arguments, "max_frames");
    game->sticky_chance = read_real(arguments, "sticky_chance");
    game->observes_ram = read_count(arguments, "observes_ram");
    game->video = read_video(arguments);
    read_rules(arguments, &game->rules);
    if (!all_read(arguments, positional)) return false;
    if (!REQUIRE(count > 0 && game->controller < CONTROLLERS && top_line <= 80 && game->frame_skip > 0)) return false;
    if (!cartridge_init(&game->cartridge, rom, arguments->size['m'], scheme))
        return PyErr_Format(PyExc_ValueError, "a ROM of %d bytes does not fit this kind of cartridge",
                            arguments->size['m']);
    memcpy(game->greys.of_maximum, greys, sizeof game->greys.of_maximum);
    for (int colour = 0; colour < COLOURS; colour++) game->greys.alone[colour] = game->greys.of_maximum[colour][colour];

    self->lanes = allocate_zeroed(count * sizeof(Lane));
    for (; self->lanes && self->count < count; self->count++) {
        Lane *lane = &self->lanes[self->count];
        Machine *m = &lane->progress.machine;
        m->wiring = (Wiring){.cartridge = &game->cartridge,
                             .display = &lane->display,
                             .top_line = top_line,
                             .replay = plainly ? replay_plainly : game->video->replay,
                             .plainly = plainly};
        m->tia.hmove_blanks = hmove_blanks;
        lane_switch_on(lane, 0);
        lane_reset(lane);
        if (!is_sound(lane)) return false;
    }
    return self->lanes;
}

static PyObject *console_new(PyTypeObject *type, PyObject *positional, PyObject *keywords) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    Arguments arguments = {keywords};
    if (self && !set_up((Console *)self, &arguments, positional)) Py_CLEAR(self);
    release(&arguments);
    return self;
}

static void console_free(PyObject *object) {
    Console *self = (Console *)object;
    PyTypeObject *type = Py_TYPE(object);
    if (self->game) cartridge_free(&self->game->cartridge);
    free(self->game);
    free(self->lanes);
    PyObject_Free(object);
    Py_DECREF(type);
}

#include "methods.h"

/* ---- The module ---- */

static PyObject *tuple_of(const char *const *words, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *word = PyUnicode_FromString(words[i]);
        if (!word || PyTuple_SetItem(tuple, i, word) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

/* It takes over the reference. */
static bool add(PyObject *module, const char *name, PyObject *value) {
    bool added = value && PyModule_AddObjectRef(module, name, value) == 0;
    Py_XDECREF(value);
    return added;
}

#define AS_WORD(name) #name,

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "envs.atari.console._core", .m_size = -1};
    static PyType_Slot slots[] = {
        {Py_tp_new, console_new}, {Py_tp_dealloc, console_free}, {Py_tp_methods, METHODS}, {0}};
    static PyType_Spec spec = {"envs.atari.console._core.Console", sizeof(Console), 0, Py_TPFLAGS_DEFAULT, slots};
    static const char *const RULE_NAMES[] = {RULE_OPERATIONS(AS_WORD)};
    const char *video_names[2];
    int video_count = 0;
    for (const Video *const *video = videos(); *video; video++) {
        (*video)->prepare();
        video_names[video_count++] = (*video)->name;
    }

    PyObject *module = PyModule_Create(&definition);
    if (module &&
        !(add(module, "Console", PyType_FromSpec(&spec)) && add(module, "VIDEOS", tuple_of(video_names, video_count)) &&
          add(module, "RULE_OPERATIONS", tuple_of(RULE_NAMES, RULE_OPERATION_COUNT)) &&
          add(module, "HANDLERS", tuple_of(HANDLER_NAMES, HANDLER_COUNT)) &&
          add(module, "SOURCE_DIGEST", PyUnicode_FromString(SOURCE_DIGEST))))
        Py_CLEAR(module);
    return module;
}
