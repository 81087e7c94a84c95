/* A lane as bytes: its progress, both screens and its stack. */
#include "game.h"

enum { SCREENS_AT = sizeof(Progress), STACK_AT = SCREENS_AT + 2 * sizeof(Screen) };

void lane_save(const Lane *lane, uint8_t *state) {
    memcpy(state, &lane->progress, sizeof(Progress));
    memset(state + offsetof(Progress, machine.wiring), 0, sizeof(Wiring));
    memcpy(state + SCREENS_AT, lane->display.screens, sizeof lane->display.screens);
    memcpy(state + STACK_AT, lane->stack, sizeof lane->stack);
}

/* ---- Whether a state is safe to play. Python's checksum finds damage; this keeps any bytes from crashing. ---- */

static bool is_within(int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; }

static bool are_flags(const void *const *flags) {
    for (; *flags; flags++)
        if (*(const uint8_t *)*flags > 1) return false;
    return true;
}

static bool is_sound_tia(const Tia *tia, int top_line) {
    const Latches *latches = &tia->latches;
    for (int object = 0; object < MOVABLE; object++)
        if (latches->position[object] >= WIDTH) return false;
    if (!is_within(tia->row, 0, HEIGHT)) return false;
    int row_start = tia->row < HEIGHT ? (top_line + tia->row) * CLOCKS_PER_LINE + HBLANK_CLOCKS : BELOW_SCREEN;
    return tia->row_start == row_start && is_within(tia->beam, 0, tia->row < HEIGHT ? WIDTH - 1 : 0) &&
           tia->painted == tia->beam && is_within(tia->screen, 0, 1) &&
           are_flags((const void *[]){&latches->first_copy_hidden[0], &latches->first_copy_hidden[1],
                                      &latches->reflected, &tia->masks_are_stale, &tia->hmove_blanks,
                                      &tia->skips_painting, NULL}) &&
           !tia->masks_are_stale && !tia->skips_painting;
}

static bool is_sound_machine(const Machine *m) {
    const Cpu *cpu = &m->cpu;
    return is_sound_tia(&m->tia, m->wiring.top_line) && is_within(m->bank, 0, m->wiring.cartridge->banks - 1) &&
           m->cycle <= LATEST_CYCLE && is_within(m->timer.value, 0, 0xFF) &&
           is_within(m->timer.shift, 0, LARGEST_TIMER_SHIFT) &&
           are_flags((const void *[]){&cpu->carry, &cpu->overflow, &cpu->decimal, &cpu->no_interrupts, &m->frame_ended,
                                      &m->in_frame, &m->crashed, &m->timer.frozen, &m->fire[0], &m->fire[1],
                                      &m->paddles_grounded, NULL});
}

static bool is_sound(const Progress *progress) {
    return is_sound_machine(&progress->machine) && is_within(progress->paddle_ohms, LEAST_OHMS, MOST_OHMS) &&
           progress->frames >= 0 && progress->sticky_stream.next < TWISTER_WORDS &&
           progress->system_stream.next < TWISTER_WORDS;
}

/* Return false, and leave the lane as it is, if the state is not sound. */
bool lane_restore(Lane *lane, const uint8_t *state, bool with_sticky_stream) {
    Progress progress;
    memcpy(&progress, state, sizeof progress);
    progress.machine.wiring = lane->progress.machine.wiring;
    if (!is_sound(&progress)) return false;
    if (!with_sticky_stream) progress.sticky_stream = lane->progress.sticky_stream;
    lane->progress = progress;
    select_bank(&lane->progress.machine, progress.machine.bank);
    memcpy(lane->stack, state + STACK_AT, sizeof lane->stack);

    // A search goes back to states that look much like the present one, so most rows can keep their memos.
    Display *display = &lane->display;
    const uint8_t *saved = state + SCREENS_AT;
    for (int screen = 0; screen < 2; screen++)
        for (int row = 0; row < HEIGHT; row++, saved += WIDTH) {
            if (!memcmp(display->screens[screen][row], saved, WIDTH)) continue;
            memcpy(display->screens[screen][row], saved, WIDTH);
            display->memos[screen][row].count = NO_MEMO;
        }
    memset(display->changed, true, HEIGHT);
    return true;
}
