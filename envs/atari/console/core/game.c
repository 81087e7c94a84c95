/* Play a lane's frames, and turn them into observations. */
#include "game.h"

#include <time.h>

enum { SYSTEM_SEED = 4753849 };  // ALE's `system_random_seed`

/* ALE: the RAM starts out random, but the same for every seed. */
void lane_switch_on(Lane *lane, uint32_t sticky_seed) {
    Progress *progress = &lane->progress;
    twister_seed(&progress->sticky_stream, sticky_seed);
    twister_seed(&progress->system_stream, SYSTEM_SEED);
    for (int at = 0; at < RAM_SIZE; at++) progress->machine.ram[at] = twister_draw(&progress->system_stream);
}

void lane_reset(Lane *lane) {
    Progress *progress = &lane->progress;
    machine_reset(&progress->machine, 25 + twister_draw(&progress->system_stream) % 75);
    progress->held = progress->frames = 0;
    progress->paddle_ohms = FIRST_OHMS;
}

/* ---- One frame: each returns its reward ---- */

typedef int Frame(const Game *game, Progress *progress, int buttons);

/* With these buttons down, as in the start sequence. */
static int held_frame(const Game *game, Progress *progress, int buttons) {
    int ohms = progress->paddle_ohms + (buttons & LEFT ? TURN_OHMS : buttons & RIGHT ? -TURN_OHMS : 0);
    progress->paddle_ohms = ohms < LEAST_OHMS ? LEAST_OHMS : ohms > MOST_OHMS ? MOST_OHMS : ohms;
    machine_connect(&progress->machine, game->controller, buttons, progress->paddle_ohms);
    machine_run(&progress->machine, NULL, NULL);
    follow_rules(&game->rules, progress->machine.ram, progress->variables);
    return progress->variables[REWARD];
}

static bool is_truncated(const Game *game, const Progress *progress) { return progress->frames >= game->max_frames; }

/* As an agent plays it. A game that has ended stands still. */
static int agents_frame(const Game *game, Progress *progress, int buttons) {
    if (!game->sticky_chance) {
        progress->held = buttons;
    } else {
        if (twister_draw(&progress->sticky_stream) / 0x1p32 >= game->sticky_chance) progress->held = buttons;
        twister_draw(&progress->sticky_stream);  // ALE also draws for a second player
    }
    if (progress->variables[OVER] || is_truncated(game, progress)) return 0;
    progress->frames++;
    return held_frame(game, progress, progress->held);
}

/* ---- Several frames, of which only the last two can be seen ---- */

/* Play without painting all but the last two frames. Those normally paint both screens anew. Return false if they did
 * not: a game has ended, a frame was short, or it was cut by MOST_INSTRUCTIONS. */
static bool play_unseen(const Game *game, Progress *progress, Frame *frame, int buttons, int frames, double *reward) {
    Machine *m = &progress->machine;
    int unpainted[2] = {0, 0};  // pixels from the top left of each screen
    for (int left = frames; left > 0; left--) {
        if (left <= 2 && m->in_frame) return false;
        int screen_before = m->tia.screen;
        m->tia.skips_painting = left > 2;
        *reward += frame(game, progress, buttons);
        int drawn = m->tia.row * WIDTH + m->tia.painted;
        int *missing = &unpainted[m->tia.screen];
        if (left > 2) *missing = drawn > *missing ? drawn : *missing;
        else if (m->tia.screen == screen_before || drawn < *missing) return false;
    }
    return true;
}

/* Try that, and go back to the start if it fails. The same frames must then be played again, and all be painted. */
static bool try_unseen(const Game *game, Progress *progress, Frame *frame, int buttons, int frames, double *reward) {
    if (frames <= 2 || progress->machine.wiring.plainly) return false;
    Progress before = *progress;
    if (play_unseen(game, progress, frame, buttons, frames, reward)) return true;
    *progress = before;
    return false;
}

static double play_seen(const Game *game, Progress *progress, Frame *frame, int buttons, int frames) {
    double reward = 0;
    while (frames-- > 0) reward += frame(game, progress, buttons);
    return reward;
}

static double play(const Game *game, Progress *progress, Frame *frame, int buttons, int frames) {
    double reward = 0;
    if (try_unseen(game, progress, frame, buttons, frames, &reward)) return reward;
    return play_seen(game, progress, frame, buttons, frames);
}

void lane_hold(const Game *game, Lane *lane, int buttons, int frames) {
    play(game, &lane->progress, held_frame, buttons, frames);
    lane->progress.held = 0;
}

double lane_act(const Game *game, Lane *lane, int buttons, int frames) {
    return play(game, &lane->progress, agents_frame, buttons, frames);
}

/* ---- Observations ---- */

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static const uint8_t *other_screen_of(const Lane *lane) {
    return lane->display.screens[!lane->progress.machine.tia.screen][0];
}

/* Write the RAM, or else the stack with the maximum of `earlier` and the present screen appended. */
static void observe(const Game *game, Lane *lane, const uint8_t *earlier, void *observation) {
    if (game->observes_ram) {
        memcpy(observation, lane->progress.machine.ram, RAM_SIZE);
        return;
    }
    uint8_t *changed = lane->display.changed;
    double began = seconds();
    // `changed` follows the TIA's two screens, so it says nothing about a frame that was made from any other pair.
    bool usual_pair = earlier == other_screen_of(lane);
    if (!usual_pair) memset(changed, true, HEIGHT);
    game->video->push_frame(earlier, screen_of(lane), changed, &game->greys, lane->stack, observation);
    memset(changed, !usual_pair, HEIGHT);
    lane->preprocess_seconds += seconds() - began;
}

/* An episode's first frame fills its whole stack. */
void lane_first_observation(const Game *game, Lane *lane, void *observation) {
    observe(game, lane, screen_of(lane), observation);
    if (game->observes_ram) return;
    for (int i = 0; i < SIZE * SIZE; i++) lane->stack[i] = (lane->stack[i] >> 24) * 0x01010101u;
    memcpy(observation, lane->stack, sizeof lane->stack);
}

Outcome lane_step(const Game *game, Lane *lane, int buttons, void *observation) {
    Progress *progress = &lane->progress;
    int lives = lives_of(lane);
    double reward = 0;
    if (try_unseen(game, progress, agents_frame, buttons, game->frame_skip, &reward)) {
        observe(game, lane, other_screen_of(lane), observation);
    } else {
        _Alignas(32) Screen spare;
        reward = play_seen(game, progress, agents_frame, buttons, game->frame_skip - 1);
        const uint8_t *earlier = screen_of(lane);
        if (progress->machine.in_frame) earlier = memcpy(spare, earlier, sizeof spare);  // the next run draws on in it
        reward += agents_frame(game, progress, buttons);
        observe(game, lane, earlier, observation);
    }
    bool terminated = progress->variables[OVER];
    return (Outcome){reward, terminated, !terminated && is_truncated(game, progress), lives_of(lane) < lives};
}
