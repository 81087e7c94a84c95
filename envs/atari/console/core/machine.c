/* Switch a machine on, work its controls, and run it for a frame. */
#include "machine.h"

enum { RESET_VECTOR = 0xFFFC };

/* ALE: the RAM survives a reset, and the timer starts from a random value. */
void machine_reset(Machine *m, int timer) {
    m->tia = (Tia){.hmove_blanks = m->tia.hmove_blanks};
    Display *display = m->wiring.display;
    memset(display->screens, 0, sizeof display->screens);
    forget_rows(display);
    memset(m->last_written, 0, sizeof m->last_written);
    m->cycle = m->released_at = 0;
    m->vsync_ready = NO_VSYNC;
    m->in_frame = m->paddles_grounded = m->crashed = false;
    m->timer = (Timer){.value = timer, .shift = 6};
    m->port_directions[PORT_A] = m->port_directions[PORT_B] = 0;

    select_bank(m, m->wiring.cartridge->first_bank);
    if (m->wiring.out_of_memory) return;
    m->cpu = (Cpu){.s = 0xFF, .nz = 1};
    m->cpu.pc = bus_read(m, RESET_VECTOR);
    m->cpu.pc |= bus_read(m, RESET_VECTOR + 1) << 8;
}

/* Hold these buttons and switches until the next call. Every line is low while its button is pressed. */
void machine_connect(Machine *m, Controller controller, int buttons, int paddle_ohms) {
    enum { UNTURNED_OHMS = 408823 };
    enum { RESET_SWITCH = 1, SELECT_SWITCH = 2, IDLE_SWITCHES = 0x3F };  // colour, and both difficulties at B
    const double CYCLES_PER_OHM = 1.6 * 0.01e-6 * 1.19e6;
    bool fire = buttons & FIRE;
    bool paddles = controller >= PADDLE_0;
    int directions = buttons & (UP | DOWN | LEFT | RIGHT);

    m->ports[PORT_B] = IDLE_SWITCHES & ~(buttons & RESET ? RESET_SWITCH : 0) & ~(buttons & SELECT ? SELECT_SWITCH : 0);
    m->fire[0] = fire && controller == LEFT_JOYSTICK;
    m->fire[1] = fire && controller == RIGHT_JOYSTICK;
    if (paddles) m->ports[PORT_A] = ~(fire << (controller == PADDLE_0 ? 7 : 6));
    else m->ports[PORT_A] = ~(controller == LEFT_JOYSTICK ? directions << 4 : directions);
    for (int paddle = 0; paddle < 4; paddle++) {
        int ohms = paddle == (int)controller - PADDLE_0 ? paddle_ohms : UNTURNED_OHMS;
        m->charge_cycles[paddle] = !paddles      ? NEVER_CHARGED
                                   : paddle >= 2 ? ALWAYS_CHARGED
                                                 : (int)(ohms * CYCLES_PER_OHM);
    }
}

/* Count cycles from the start of the present line, and turn to the other screen. */
static void begin_frame(Machine *m) {
    uint32_t whole_lines = m->cycle - m->cycle % CYCLES_PER_LINE;
    m->cycle -= whole_lines;
    m->timer.written_at -= whole_lines;
    m->timer.frozen_at -= whole_lines;
    m->released_at -= whole_lines;
    if (m->vsync_ready != NO_VSYNC) m->vsync_ready = m->vsync_ready > whole_lines ? m->vsync_ready - whole_lines : 0;
    m->last_tia_access = 0;

    Tia *tia = &m->tia;
    tia->screen ^= 1;
    tia->row = tia->beam = tia->painted = 0;
    tia->row_start = m->wiring.top_line * CLOCKS_PER_LINE + HBLANK_CLOCKS;
    int64_t hmove_cycle = (int64_t)tia->hmove_cycle - (whole_lines < LAST_LOGGED_LINE ? whole_lines : LAST_LOGGED_LINE);
    tia->hmove_cycle = hmove_cycle >= 0 ? hmove_cycle : -CYCLES_PER_LINE;  // only one in the same line matters
    tia->latches.blank_this_line |= tia->latches.blank_next_line;
    tia->latches.blank_next_line = false;
    memcpy(tia->line, tia->next, sizeof tia->line);
}

/* Run to the end of the frame, or for MOST_INSTRUCTIONS. A `watch` is called before each instruction. */
void machine_run(Machine *m, void (*watch)(const Machine *m, void *watcher), void *watcher) {
    Write log[OVERLONG_FRAME / 2 + LOG_SLACK];  // BRK is the fastest writer, with three bytes in seven cycles
    m->wiring.log = m->wiring.log_end = log;
    if (!m->in_frame) begin_frame(m);
    m->frame_ended = false;
    m->instructions = 0;
    if (!m->wiring.plainly && !watch) run_fast(m);
    while (!m->frame_ended && m->instructions < MOST_INSTRUCTIONS) {
        if (watch) watch(m, watcher);
        step_plainly(m);
    }
    m->in_frame = !m->frame_ended;

    // ALE draws only as far as the last access to the TIA. A crashed game may make none for hours, hence the limit.
    if (m->cycle > LATEST_CYCLE) m->cycle -= CYCLES_PER_LINE << 20;
    draw_until(m, m->last_tia_access);
    m->wiring.log = m->wiring.log_end = NULL;
}
