/* A game as an agent plays it: lanes of machines, with sticky actions, rules, a frame limit and preprocessing. */
#pragma once
#include "machine.h"
#include "rules.h"
#include "twister.h"

/* ALE: a paddle starts near its middle, and turns by a fixed amount in each frame. */
enum { FIRST_OHMS = 408823, TURN_OHMS = 23000, LEAST_OHMS = 27450, MOST_OHMS = 790196 };

/* All that decides how a game goes on. */
typedef struct {
    Machine machine;
    int32_t variables[VARIABLES];
    int held;  // the buttons of the last action, which a sticky one repeats
    int paddle_ohms;
    int frames;  // of this episode
    Twister sticky_stream;
    Twister system_stream;  // sets the timer at each reset
} Progress;

typedef uint32_t Stack[SIZE * SIZE];  // a word holds a pixel's four frames

typedef struct {
    Progress progress;
    Display display;
    Stack stack;
    double preprocess_seconds;
} Lane;

/* What all lanes share. Playing changes nothing in it but the cartridge's views, so lanes can play in threads. */
typedef struct {
    Cartridge cartridge;
    Rules rules;
    Greys greys;
    const Video *video;
    Controller controller;
    int frame_skip, max_frames;
    double sticky_chance;
    bool observes_ram;
} Game;

typedef struct {
    double reward;
    bool terminated, truncated, life_lost;
} Outcome;

static inline int lives_of(const Lane *lane) {
    return lane->progress.variables[OVER] ? 0 : lane->progress.variables[LIVES];
}

static inline uint8_t *screen_of(Lane *lane) { return lane->display.screens[lane->progress.machine.tia.screen][0]; }

static inline int observation_size(const Game *game) { return game->observes_ram ? RAM_SIZE : sizeof(Stack); }

/* game.c */
void lane_switch_on(Lane *lane, uint32_t sticky_seed);
void lane_reset(Lane *lane);
void lane_hold(const Game *game, Lane *lane, int buttons, int frames);
double lane_act(const Game *game, Lane *lane, int buttons, int frames);
void lane_first_observation(const Game *game, Lane *lane, void *observation);
Outcome lane_step(const Game *game, Lane *lane, int buttons, void *observation);

/* state.c. A state need not be aligned. */
enum { STATE_SIZE = sizeof(Progress) + 2 * sizeof(Screen) + sizeof(Stack) };
void lane_save(const Lane *lane, uint8_t *state);
bool lane_restore(Lane *lane, const uint8_t *state, bool with_sticky_stream);
