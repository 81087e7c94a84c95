#include "game.h"

#include <time.h>

/* ALE: a paddle starts near its middle, and turns by a fixed amount in each frame. */
enum { FIRST_OHMS = 408823, TURN_OHMS = 23000, LEAST_OHMS = 27450, MOST_OHMS = 790196 };

void lane_reset(Lane *lane, int timer) {
    machine_reset(&lane->machine, timer);
    lane->held = lane->frames = 0;
    lane->paddle_ohms = FIRST_OHMS;
}

/* Run one frame with these buttons down, as the start sequence does. */
void lane_hold(Game *game, Lane *lane, int buttons) {
    int ohms = lane->paddle_ohms + (buttons & LEFT ? TURN_OHMS : buttons & RIGHT ? -TURN_OHMS : 0);
    lane->paddle_ohms = ohms < LEAST_OHMS ? LEAST_OHMS : ohms > MOST_OHMS ? MOST_OHMS : ohms;
    machine_connect(&lane->machine, game->controller, buttons, lane->paddle_ohms);
    machine_run(&lane->machine, game->plainly);
    follow_rules(&game->rules, lane->machine.ram, lane->variables);
}

static bool is_truncated(const Game *game, const Lane *lane) { return game->max_frames && lane->frames >= game->max_frames; }

/* Play one frame as an agent does, and return its reward. A game that has ended stands still. */
int lane_act(Game *game, Lane *lane, int buttons) {
    BitGenerator *stream = lane->sticky_stream;
    if (!game->sticky_chance || stream->next_uint32(stream->state) / 0x1p32 >= game->sticky_chance) lane->held = buttons;
    if (game->sticky_chance) stream->next_uint32(stream->state);  // ALE also draws for a second player
    if (lane->variables[OVER] || is_truncated(game, lane)) return 0;
    lane_hold(game, lane, lane->held);
    lane->frames++;
    return lane->variables[REWARD];
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Append the maximum of `earlier` and the present screen to the stack. */
static void push(Game *game, Lane *lane, const uint8_t *earlier, uint32_t *observation) {
    Tia *tia = &lane->machine.tia;
    double began = seconds();
    // `changed` follows the TIA's two screens, so it says nothing about a frame that was made from any other pair.
    bool usual_pair = earlier == tia->screens[!tia->current][0];
    if (!usual_pair) memset(tia->changed, 1, HEIGHT);
    lane->machine.video->push_frame(earlier, tia->screens[tia->current][0], tia->changed, &game->greys, lane->stack, observation);
    memset(tia->changed, !usual_pair, HEIGHT);
    game->preprocess_seconds += seconds() - began;
}

/* An episode's first frame fills its whole stack. */
void lane_fill_stack(Game *game, Lane *lane, uint32_t *observation) {
    Tia *tia = &lane->machine.tia;
    push(game, lane, tia->screens[tia->current][0], observation);
    for (int i = 0; i < SIZE * SIZE; i++) observation[i] = lane->stack[i] = (lane->stack[i] >> 24) * 0x01010101u;
}

Outcome lane_step(Game *game, Lane *lane, int buttons, uint32_t *observation) {
    Tia *tia = &lane->machine.tia;
    int lives = lives_of(lane);
    double reward = 0;
    for (int frame = 1; frame < game->frame_skip; frame++) reward += lane_act(game, lane, buttons);
    const uint8_t *earlier = tia->screens[tia->current][0];
    if (lane->machine.in_frame) earlier = memcpy(game->spare_screen, earlier, sizeof game->spare_screen);
    reward += lane_act(game, lane, buttons);
    push(game, lane, earlier, observation);
    bool terminated = lane->variables[OVER];
    return (Outcome){reward, terminated, !terminated && is_truncated(game, lane), lives_of(lane) < lives};
}
