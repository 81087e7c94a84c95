/* Switch a machine on, work its controls, and run it for a frame. */
#include "machine.h"

/* ALE: the RAM survives a reset, and the timer starts from a random value. */
void machine_reset(Machine *m, int timer) {
    int top_line = m->tia.top_line;
    bool hmove_blanks = m->tia.hmove_blanks;
    memset(&m->tia, 0, sizeof m->tia);
    memset(m->tia.changed, 1, HEIGHT);
    m->tia.top_line = top_line;
    m->tia.hmove_blanks = hmove_blanks;
    memset(m->last_written, 0xFF, sizeof m->last_written);
    m->log_end = m->log;
    m->cycle = m->released_at = 0;
    m->vsync_ready = UINT32_MAX;
    m->in_frame = m->paddles_grounded = m->crashed = false;
    m->timer = (Timer){.value = timer, .shift = 6};
    m->port_directions[0] = m->port_directions[1] = 0;

    cartridge_reset(m);
    if (m->out_of_memory) return;
    m->cpu = (Cpu){.s = 0xFF, .nz = 1};
    m->cpu.pc = bus_read(m, 0xFFFC);
    m->cpu.pc |= bus_read(m, 0xFFFD) << 8;
}

/* Hold these buttons and switches until the next call. Every line is low while its button is pressed. */
void machine_connect(Machine *m, Controller controller, int buttons, int paddle_ohms) {
    enum { NEVER = INT32_MAX, ALWAYS = -1, UNTURNED_OHMS = 408823 };
    const double CYCLES_PER_OHM = 1.6 * 0.01e-6 * 1.19e6;
    bool fire = buttons & FIRE, paddles = controller >= PADDLE_0;
    int directions = buttons & (UP | DOWN | LEFT | RIGHT);

    m->ports[1] = 0x3F & ~(buttons & RESET ? 1 : 0) & ~(buttons & SELECT ? 2 : 0);  // colour, and both difficulties at B
    m->fire[0] = fire && controller == LEFT_JOYSTICK;
    m->fire[1] = fire && controller == RIGHT_JOYSTICK;
    if (paddles) m->ports[0] = ~(fire << (controller == PADDLE_0 ? 7 : 6));
    else m->ports[0] = ~(controller == LEFT_JOYSTICK ? directions << 4 : directions);
    for (int paddle = 0; paddle < 4; paddle++) {
        int ohms = paddle == (int)controller - PADDLE_0 ? paddle_ohms : UNTURNED_OHMS;
        m->charge_cycles[paddle] = !paddles ? NEVER : paddle >= 2 ? ALWAYS : (int)(ohms * CYCLES_PER_OHM);
    }
}

/* Count cycles from the start of the present line, and turn to the other screen. */
void begin_frame(Machine *m) {
    uint32_t whole_lines = m->cycle - m->cycle % CYCLES_PER_LINE;
    m->cycle -= whole_lines;
    m->timer.written_at -= whole_lines;
    m->timer.frozen_at -= whole_lines;
    m->released_at -= whole_lines;
    if (m->vsync_ready != UINT32_MAX) m->vsync_ready = m->vsync_ready > whole_lines ? m->vsync_ready - whole_lines : 0;
    m->last_tia_access = 0;

    Tia *tia = &m->tia;
    tia->current ^= 1;
    tia->row = tia->beam = tia->painted = 0;
    tia->row_start = tia->top_line * CLOCKS_PER_LINE + BLANK_CLOCKS;
    tia->hmove_cycle -= whole_lines;
    tia->blank_this_line |= tia->blank_next_line;
    tia->blank_next_line = false;
    memcpy(tia->line, tia->next, sizeof tia->line);
}

/* Run to the end of the frame, or for MOST_INSTRUCTIONS. `plainly` leaves out the fast interpreter, for tests. */
void machine_run(Machine *m, bool plainly) {
    if (!m->in_frame) begin_frame(m);
    m->frame_ended = false;
    m->instructions = 0;
    if (!plainly) run_fast(m);
    while (!m->frame_ended && m->instructions < MOST_INSTRUCTIONS) step_plainly(m);
    m->in_frame = !m->frame_ended;

    // ALE draws only as far as the last access to the TIA. A crashed game may make none for hours, hence the limit.
    if (m->cycle > 1u << 28) m->cycle -= CYCLES_PER_LINE << 20;
    replay_log(m);
    m->video->draw_until(&m->tia, m->last_tia_access * CLOCKS_PER_CYCLE);
}
