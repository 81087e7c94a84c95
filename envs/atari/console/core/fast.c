/* The fast interpreter: it jumps from one decoded instruction's handler straight to the next one's.
 *
 * A handler that meets anything unusual goes to `plainly`, and the plain interpreter runs that one instruction.
 */
#include "instructions.h"

ALWAYS_INLINE Registers registers_of(Machine *m) {
    const Cpu *cpu = &m->cpu;
    Registers r = {.m = m,
                   .view = m->wiring.view,
                   .log_end = m->wiring.log_end,
                   .clock = ticks_of(m->cycle, FIRST_COUNT + m->instructions),
                   .last_tia_access = ticks_of(m->last_tia_access, 0),
                   .a = cpu->a,
                   .x = cpu->x,
                   .y = cpu->y,
                   .nz = cpu->nz,
                   .carry = cpu->carry};
    go_to(&r, cpu->pc);
    return r;
}

ALWAYS_INLINE void save(const Registers *r) {
    Machine *m = r->m;
    m->cpu.pc = address_now(r);
    m->cpu.a = r->a;
    m->cpu.x = r->x;
    m->cpu.y = r->y;
    m->cpu.nz = r->nz;
    m->cpu.carry = r->carry;
    m->cycle = cycle_now(r);
    m->instructions = r->clock % ONE_CYCLE - FIRST_COUNT;
    m->last_tia_access = r->last_tia_access / ONE_CYCLE;
    m->wiring.log_end = r->log_end;
}

static bool may_go_on(const Machine *m) { return !m->frame_ended && m->instructions < FAST_INSTRUCTIONS; }

// clang-format off
/* A function for each handler, which the compiler cuts down once, and not again in every sequence. */
#define AS_FUNCTION(operation, place) \
    ALWAYS_INLINE Result run_##operation##_##place(Registers *r) { return run_instruction(r, operation, AT_##place); }
HANDLERS(AS_FUNCTION)

/* These must be macros, so that each handler has jumps of its own for the processor to predict. */
#define DISPATCH goto *r.ip->handler
#define RUN(handler) \
    switch (run_##handler(&r)) { \
    case WENT_ON: break; \
    case JUMPED: if (unlikely(r.clock & NEAR_LIMIT)) goto leave; DISPATCH; \
    case UNUSUAL: goto plainly; \
    }

/* With no machine, it only returns where its handlers are. */
NEVER_INLINE const void *const *interpret(Machine *m) {
    static const void *const ADDRESSES[] = {
        [PLAINLY] = &&plainly,
#define AS_ADDRESS(operation, place) &&handler_##operation##_##place,
        HANDLERS(AS_ADDRESS)
#define SEQUENCE(number, instructions) &&sequence_##number,
#include "sequences.h"
#undef SEQUENCE
    };
    if (!m) return ADDRESSES;
    Registers r;

enter:
    while (!is_cartridge(m->cpu.pc) && may_go_on(m)) step_plainly(m);
    if (!may_go_on(m)) return NULL;
    r = registers_of(m);
    DISPATCH;

plainly:
    save(&r);
    step_plainly(m);
    goto enter;

leave:
    save(&r);
    return NULL;

#define AS_CODE(operation, place) handler_##operation##_##place: RUN(operation##_##place) DISPATCH;
    HANDLERS(AS_CODE)
#define SEQUENCE(number, instructions) sequence_##number: instructions DISPATCH;
#include "sequences.h"
}
// clang-format on

void run_fast(Machine *m) { interpret(m); }
const void *const *handler_addresses(void) { return interpret(NULL); }
