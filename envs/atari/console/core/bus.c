/* The address bus: which chip answers, and what it does. */
#include "machine.h"

/* ---- The TIA ---- */

static uint32_t logged_cycle(uint32_t cycle) {
    return cycle < LAST_LOGGED_LINE ? cycle : LAST_LOGGED_LINE + cycle % CYCLES_PER_LINE;
}

/* Replay the log, and draw as far as this cycle. */
void draw_until(Machine *m, uint32_t cycle) {
    Wiring *wiring = &m->wiring;
    *wiring->log_end = END_OF_LOG;
    wiring->replay(&m->tia, wiring->display, wiring->log, logged_cycle(cycle) * CLOCKS_PER_CYCLE);
    wiring->log_end = wiring->log;
}

/* The two top bits of one of CXM0P to CXPPMM. */
uint8_t read_collisions(Machine *m, int address) {
    draw_until(m, m->cycle);
    return (m->tia.collisions >> 2 * address & 3) << 6;
}

static uint8_t read_tia(Machine *m, int address) {
    m->last_tia_access = m->cycle;
    uint8_t driven = address < INPT0 ? read_collisions(m, address) : read_input(m, address, m->cycle);
    return driven | (m->bus & UNDRIVEN_LINES);
}

static void write_tia(Machine *m, int address, uint8_t value) {
    m->last_tia_access = m->cycle;
    m->last_written[address] = value;
    if (is_drawn(address)) *m->wiring.log_end++ = write_of(logged_cycle(m->cycle), address, value);
    if (m->cycle >= OVERLONG_FRAME) m->frame_ended = true;

    if (address == WSYNC) m->cycle = next_line(m->cycle);
    if (address == VSYNC && value & VSYNC_ON) m->vsync_ready = m->cycle + CYCLES_PER_LINE;
    if (address == VSYNC && !(value & VSYNC_ON) && m->cycle >= m->vsync_ready) {
        m->vsync_ready = NO_VSYNC;
        m->frame_ended = true;
    }
    if (address == VBLANK) {
        if (m->paddles_grounded && !(value & VBLANK_DUMP)) m->released_at = m->cycle;
        m->paddles_grounded = value & VBLANK_DUMP;
    }
}

/* ---- The RIOT ---- */

static uint8_t read_riot(Machine *m, uint16_t address) {
    if (address & SELECTS_TIMER)
        return address & SELECTS_FLAG ? read_timer_flag(&m->timer, m->cycle) : read_timer(&m->timer, m->cycle);
    int port = address & SELECTS_PORT_B ? PORT_B : PORT_A;
    return address & SELECTS_DIRECTIONS ? m->port_directions[port] : m->ports[port];
}

static void write_riot(Machine *m, uint16_t address, uint8_t value) {
    static const int SHIFTS[] = {0, 3, 6, LARGEST_TIMER_SHIFT};
    if ((address & SETS_TIMER) == SETS_TIMER)
        m->timer = (Timer){.written_at = m->cycle, .value = value, .shift = SHIFTS[address & 3]};
    // ALE: port B cannot be turned around.
    if ((address & (SELECTS_TIMER | SELECTS_PORT_B | SELECTS_DIRECTIONS)) == SELECTS_DIRECTIONS)
        m->port_directions[PORT_A] = value;
}

/* ---- The cartridge ---- */

void select_bank(Machine *m, int bank) {
    const View *view = view_of_bank(m->wiring.cartridge, bank);
    m->wiring.out_of_memory |= !view;
    if (!view) return;
    m->bank = bank;
    m->wiring.view = view;
}

static uint8_t access_cartridge(Machine *m, uint16_t address) {
    const Cartridge *cartridge = m->wiring.cartridge;
    unsigned offset = address % BANK_SIZE;
    if (unlikely(offset >= cartridge->first_hotspot && offset <= cartridge->last_hotspot))
        select_bank(m, bank_after_hotspot(cartridge, m->bank, offset));
    return m->wiring.view->bytes[address & m->wiring.view->mask];
}

/* ---- The bus ---- */

uint8_t bus_read(Machine *m, uint16_t address) {
    if (is_cartridge(address)) m->bus = access_cartridge(m, address);
    else if (is_ram(address)) m->bus = m->ram[address & RAM_MASK];
    else if (is_tia(address)) m->bus = read_tia(m, address & TIA_READ_LINES);
    else m->bus = read_riot(m, address);
    return m->bus;
}

void bus_write(Machine *m, uint16_t address, uint8_t value) {
    if (is_cartridge(address)) access_cartridge(m, address);
    else if (is_ram(address)) m->ram[address & RAM_MASK] = value;
    else if (is_tia(address)) write_tia(m, address & TIA_WRITE_LINES, value);
    else write_riot(m, address, value);
    m->bus = value;
}
