/* A game as an agent plays it: lanes of machines, with sticky actions, rules, a frame limit and preprocessing. */
#pragma once
#include "rules.h"

/* What the capsule of a NumPy BitGenerator holds. */
typedef struct {
    void *state;
    uint64_t (*next_uint64)(void *);
    uint32_t (*next_uint32)(void *);
} BitGenerator;

typedef struct {
    Machine machine;
    int32_t variables[VARIABLES];
    int held;  // the buttons of the last action, which a sticky one repeats
    int paddle_ohms;
    int frames;  // of this episode
    BitGenerator *sticky_stream;
    uint32_t stack[SIZE * SIZE];
} Lane;

typedef struct {
    Cartridge cartridge;
    Rules rules;
    Greys greys;
    Controller controller;
    int frame_skip, max_frames;
    double sticky_chance;
    bool plainly;  // whether to leave out the fast interpreter
    double preprocess_seconds;
    Write log[LOG_SIZE];  // it is empty between frames, so all lanes can share it
    _Alignas(32) uint8_t spare_screen[HEIGHT][WIDTH];
    int count;
    Lane lanes[];
} Game;

typedef struct {
    double reward;
    bool terminated, truncated, life_lost;
} Outcome;

static inline int lives_of(const Lane *lane) { return lane->variables[OVER] ? 0 : lane->variables[LIVES]; }

void lane_reset(Lane *lane, int timer);
void lane_hold(Game *game, Lane *lane, int buttons);
int lane_act(Game *game, Lane *lane, int buttons);
void lane_fill_stack(Game *game, Lane *lane, uint32_t *observation);
Outcome lane_step(Game *game, Lane *lane, int buttons, uint32_t *observation);
