/* The methods of `Console`, for module.c. Those that run frames let go of the GIL. */

typedef PyObject *Method(Console *self, Arguments *arguments, PyObject *positional);

/* ---- One lane ---- */

static PyObject *switch_on(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    int seed = read_count(arguments, "seed");
    if (!all_read(arguments, positional)) return NULL;
    lane_switch_on(lane, seed);
    return Py_NewRef(Py_None);
}

static PyObject *reset(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    if (!all_read(arguments, positional)) return NULL;
    lane_reset(lane);
    return none_if(is_sound(lane));
}

static PyObject *hold(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    int buttons = read_count(arguments, "buttons");
    int frames = read_count(arguments, "frames");
    bool counted = read_count(arguments, "counted");
    if (!all_read(arguments, positional)) return NULL;
    PyThreadState *python = PyEval_SaveThread();
    lane_hold(self->game, lane, buttons, frames);
    PyEval_RestoreThread(python);
    if (counted && lane->progress.frames < INT32_MAX - frames) lane->progress.frames += frames;
    return none_if(is_sound(lane));
}

static PyObject *act(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    int buttons = read_count(arguments, "buttons");
    int frames = read_count(arguments, "frames");
    if (!all_read(arguments, positional)) return NULL;
    PyThreadState *python = PyEval_SaveThread();
    double reward = lane_act(self->game, lane, buttons, frames);
    PyEval_RestoreThread(python);
    return is_sound(lane) ? PyFloat_FromDouble(reward) : NULL;
}

static PyObject *run_rules(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    Rules rules;
    read_rules(arguments, &rules);
    if (!all_read(arguments, positional)) return NULL;
    follow_rules(&rules, lane->progress.machine.ram, lane->progress.variables);
    return PyLong_FromLong(lane->progress.variables[VARIABLES - 1]);
}

static PyObject *first_observation(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    uint8_t *observation = read_observations(self->game, arguments, "observation", false);
    if (!all_read(arguments, positional)) return NULL;
    lane_first_observation(self->game, lane, observation);
    return Py_NewRef(Py_None);
}

static PyObject *observe(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    uint8_t *observation = read_observations(self->game, arguments, "observation", false);
    if (!all_read(arguments, positional)) return NULL;
    const void *present = self->game->observes_ram ? (void *)lane->progress.machine.ram : lane->stack;
    memcpy(observation, present, observation_size(self->game));
    return Py_NewRef(Py_None);
}

static PyObject *status(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    if (!all_read(arguments, positional)) return NULL;
    return Py_BuildValue("iNi", lives_of(lane), PyBool_FromLong(lane->progress.variables[OVER]), lane->progress.frames);
}

static PyObject *ram(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    if (!all_read(arguments, positional)) return NULL;
    return PyBytes_FromStringAndSize((const char *)lane->progress.machine.ram, RAM_SIZE);
}

static PyObject *set_ram(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    const uint8_t *bytes = read_array(arguments, "ram", "b[r]");
    if (!all_read(arguments, positional)) return NULL;
    memcpy(lane->progress.machine.ram, bytes, RAM_SIZE);
    return Py_NewRef(Py_None);
}

static PyObject *screen(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    if (!all_read(arguments, positional)) return NULL;
    return PyBytes_FromStringAndSize((const char *)screen_of(lane), sizeof(Screen));
}

static PyObject *save(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    if (!all_read(arguments, positional)) return NULL;
    PyObject *state = PyBytes_FromStringAndSize(NULL, STATE_SIZE);
    if (state) lane_save(lane, (uint8_t *)PyBytes_AsString(state));
    return state;
}

static PyObject *restore(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    arguments->size['z'] = STATE_SIZE;
    const uint8_t *state = read_array(arguments, "state", "b[z]");
    bool with_sticky_stream = read_count(arguments, "with_sticky_stream");
    if (!all_read(arguments, positional)) return NULL;
    if (!lane_restore(lane, state, with_sticky_stream))
        return PyErr_Format(PyExc_ValueError, "the state holds values that no console can have");
    return lane->progress.machine.wiring.out_of_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static void add_to_trace(const Machine *m, void *trace) {
    if (PyErr_Occurred()) return;
    int length;
    Handler handler = next_handler(m, &length);
    PyObject *entry = Py_BuildValue("sii", HANDLER_NAMES[handler], m->cpu.pc, length);
    if (entry) PyList_Append(trace, entry);
    Py_XDECREF(entry);
}

static PyObject *trace_frame(Console *self, Arguments *arguments, PyObject *positional) {
    Lane *lane = read_lane(self, arguments);
    if (!all_read(arguments, positional)) return NULL;
    PyObject *trace = PyList_New(0);
    if (trace) machine_run(&lane->progress.machine, add_to_trace, trace);
    if (PyErr_Occurred()) Py_CLEAR(trace);
    return trace;
}

/* ---- All lanes ---- */

typedef struct {
    Console *console;
    const bool *playing;  // null if all are
    const int64_t *actions;
    const uint8_t *buttons;  // by action
    int choices;
    uint8_t *observations;
    double *rewards;
    bool *terminated, *truncated, *life_lost;
} Step;

static bool is_playing(const Step *step, int index) {
    return !step->playing || ((const uint8_t *)step->playing)[index];
}

static void step_lane(void *context, int index) {
    const Step *step = context;
    const Game *game = step->console->game;
    uint64_t action = step->actions[index];  // checked again, since another thread could have changed it
    if (!is_playing(step, index) || action >= (uint64_t)step->choices) return;
    uint8_t *observation = step->observations + (size_t)index * observation_size(game);
    Outcome outcome = lane_step(game, &step->console->lanes[index], step->buttons[action], observation);
    step->rewards[index] = outcome.reward;
    step->terminated[index] = outcome.terminated;
    step->truncated[index] = outcome.truncated;
    step->life_lost[index] = outcome.life_lost;
}

static PyObject *step(Console *self, Arguments *arguments, PyObject *positional) {
    Step step = {self};
    step.playing = read_array(arguments, "playing", "?t[n]");
    step.actions = read_array(arguments, "actions", "q[n]");
    step.buttons = read_array(arguments, "buttons", "b[a]");
    step.choices = arguments->size['a'];
    step.observations = read_observations(self->game, arguments, "observations", true);
    step.rewards = read_array(arguments, "rewards", "D[n]");
    step.terminated = read_array(arguments, "terminated", "T[n]");
    step.truncated = read_array(arguments, "truncated", "T[n]");
    step.life_lost = read_array(arguments, "life_lost", "T[n]");
    int threads = read_count(arguments, "threads");
    if (!all_read(arguments, positional)) return NULL;
    for (int i = 0; i < self->count; i++)
        if (is_playing(&step, i) && (step.actions[i] < 0 || step.actions[i] >= step.choices))
            return PyErr_Format(PyExc_ValueError, "action %lld is not one of this game's %d",
                                (long long)step.actions[i], step.choices);

    run_jobs(&(Jobs){step_lane, &step, self->count}, threads < self->count ? threads : self->count);
    for (int i = 0; i < self->count; i++)
        if (is_playing(&step, i) && !is_sound(&self->lanes[i])) return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *lives(Console *self, Arguments *arguments, PyObject *positional) {
    int64_t *out = read_array(arguments, "out", "Q[n]");
    if (!all_read(arguments, positional)) return NULL;
    for (int i = 0; i < self->count; i++) out[i] = lives_of(&self->lanes[i]);
    return Py_NewRef(Py_None);
}

static PyObject *preprocess_seconds(Console *self, Arguments *arguments, PyObject *positional) {
    if (!all_read(arguments, positional)) return NULL;
    double seconds = 0;
    for (int i = 0; i < self->count; i++) seconds += self->lanes[i].preprocess_seconds;
    return PyFloat_FromDouble(seconds);
}

/* ---- What every call does ---- */

static PyObject *call(Method *method, Console *self, PyObject *positional, PyObject *keywords) {
    if (self->busy) return PyErr_Format(PyExc_RuntimeError, "two threads are using one console at once");
    Arguments arguments = {keywords, .size = {['n'] = self->count, ['r'] = RAM_SIZE, ['s'] = SIZE, ['f'] = 4}};
    self->busy = true;
    PyObject *result = method(self, &arguments, positional);
    self->busy = false;
    release(&arguments);
    return result;
}

// clang-format off
#define EACH_METHOD(X) \
    X(switch_on, "(lane, seed): fill the RAM, and seed the sticky actions.") \
    X(reset, "(lane): reset the machine, but not its RAM.") \
    X(hold, "(lane, buttons, frames, counted): run frames, which are the episode's if they are `counted`.") \
    X(act, "(lane, buttons, frames): play frames as an agent does, and return their reward.") \
    X(run_rules, "(lane, rules): run a program once, and return the last variable.") \
    X(first_observation, "(lane, observation): write the RAM, or the present screen as all four frames.") \
    X(observe, "(lane, observation): write the present observation again.") \
    X(status, "(lane): the lives, whether the game is over, and the episode's frames.") \
    X(ram, "(lane): the 128 bytes.") \
    X(set_ram, "(lane, ram)") \
    X(screen, "(lane): 210 rows of 160 palette indices.") \
    X(save, "(lane): its whole state, as bytes.") \
    X(restore, "(lane, state, with_sticky_stream)") \
    X(trace_frame, "(lane): run a frame, and return each instruction's (handler, address, length).") \
    X(step, "(playing, actions, buttons, observations, rewards, terminated, truncated, life_lost, threads)") \
    X(lives, "(out): write each lane's lives.") \
    X(preprocess_seconds, "(): the time spent on observations so far.")

#define AS_FUNCTION(name, manual) \
    static PyObject *call_##name(PyObject *self, PyObject *positional, PyObject *keywords) { \
        return call(name, (Console *)self, positional, keywords); \
    }
EACH_METHOD(AS_FUNCTION)

#define AS_METHOD(name, manual) {#name, (PyCFunction)(void (*)(void))call_##name, METH_VARARGS | METH_KEYWORDS, #name manual},
static PyMethodDef METHODS[] = {EACH_METHOD(AS_METHOD){0}};
// clang-format on
