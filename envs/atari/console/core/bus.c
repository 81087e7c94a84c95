/* The address bus: which chip answers, and what it does. */
#include "ports.h"

enum { CARTRIDGE_LINE = 0x1000, RIOT_LINE = 0x80, PORTS_LINE = 0x200 };

void replay_log(Machine *m) {
    m->video->replay(&m->tia, m->log, m->log_end);
    m->log_end = m->log;
}

/* The two top bits of one of the TIA's first eight registers. */
uint8_t read_collisions(Machine *m, int address) {
    replay_log(m);
    m->video->draw_until(&m->tia, m->cycle * CLOCKS_PER_CYCLE);
    return (m->tia.collisions >> 2 * address & 3) << 6;
}

static uint8_t read_tia(Machine *m, int address) {
    m->last_tia_access = m->cycle;
    uint8_t driven = address < INPT0 ? read_collisions(m, address) : read_input(m, address, m->cycle);
    return driven | (m->bus & 0x3F);  // the TIA leaves the other lines as they were
}

static void write_tia(Machine *m, int address, uint8_t value) {
    m->last_tia_access = m->cycle;
    m->last_written[address] = value | acts_on_repeat(address);
    *m->log_end++ = (Write){m->cycle, address, value};
    if (m->cycle >= OVERLONG_FRAME) m->frame_ended = true;

    if (address == WSYNC) m->cycle = next_line(m->cycle);
    if (address == VSYNC && value & 2) m->vsync_ready = m->cycle + CYCLES_PER_LINE;
    if (address == VSYNC && !(value & 2) && m->cycle >= m->vsync_ready) {
        m->vsync_ready = UINT32_MAX;
        m->frame_ended = true;
    }
    if (address == VBLANK) {
        if (m->paddles_grounded && !(value & 0x80)) m->released_at = m->cycle;
        m->paddles_grounded = value & 0x80;
    }
}

static uint8_t read_riot(Machine *m, uint16_t address) {
    if (address & 4) return address & 1 ? read_timer_flag(&m->timer, m->cycle) : read_timer(&m->timer, m->cycle);
    int port = address >> 1 & 1;
    return address & 1 ? m->port_directions[port] : m->ports[port];
}

static void write_riot(Machine *m, uint16_t address, uint8_t value) {
    static const int SHIFTS[] = {0, 3, 6, 10};
    if ((address & 0x14) == 0x14) m->timer = (Timer){.written_at = m->cycle, .value = value, .shift = SHIFTS[address & 3]};
    if ((address & 7) == 1) m->port_directions[0] = value;  // ALE: the switches' port cannot be turned around
}

static uint8_t access_cartridge(Machine *m, uint16_t address) {
    unsigned offset = address & 0xFFF;
    if (offset >= m->cartridge->first_hotspot && offset <= m->cartridge->last_hotspot) cartridge_switch(m, offset);
    return m->view->bytes[address & m->view->mask];
}

uint8_t bus_read(Machine *m, uint16_t address) {
    if (address & CARTRIDGE_LINE) m->bus = access_cartridge(m, address);
    else if (!(address & RIOT_LINE)) m->bus = read_tia(m, address & 0xF);
    else if (address & PORTS_LINE) m->bus = read_riot(m, address);
    else m->bus = m->ram[address & 0x7F];
    return m->bus;
}

void bus_write(Machine *m, uint16_t address, uint8_t value) {
    if (address & CARTRIDGE_LINE) access_cartridge(m, address);
    else if (!(address & RIOT_LINE)) write_tia(m, address & 0x3F, value);
    else if (address & PORTS_LINE) write_riot(m, address, value);
    else m->ram[address & 0x7F] = value;
    m->bus = value;
}
