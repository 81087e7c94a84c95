/* Check and run the programs of a game's rules. */
#include "rules.h"

/* Whether the program stays within its stack, the RAM and the variables. */
bool rules_are_sound(const Rules *rules) {
    int depth = 0;
    for (int at = 0; at < rules->length; at++) {
        uint32_t operation = rules->words[at];
        if (operation >= RULE_OPERATION_COUNT) return false;
        if (operation <= RULE_READ_RAM) {
            if (++at == rules->length) return false;
            uint32_t number = rules->words[at];
            if (operation != RULE_PUSH && number >= (operation == RULE_READ_RAM ? RAM_SIZE : VARIABLES)) return false;
        }
        int taken = operation == RULE_CHOOSE  ? 3
                    : operation > RULE_CHOOSE ? 2
                                              : operation == RULE_STORE || operation >= RULE_BCD;
        if (depth < taken) return false;
        depth += (operation != RULE_STORE) - taken;
        if (depth >= RULE_STACK) return false;
    }
    return true;
}

void follow_rules(const Rules *rules, const uint8_t *ram, int32_t *variables) {
    int32_t old[VARIABLES];
    int64_t stack[RULE_STACK + 1], *top = stack;
    memcpy(old, variables, sizeof old);
    for (const int32_t *word = rules->words; word < rules->words + rules->length; word++) {
        switch ((RuleOperation)*word) {
        case RULE_PUSH: *++top = *++word; break;
        case RULE_LOAD: *++top = variables[*++word]; break;
        case RULE_LOAD_OLD: *++top = old[*++word]; break;
        case RULE_STORE: variables[*++word] = *top--; break;
        case RULE_READ_RAM: *++top = ram[*++word]; break;
        case RULE_BCD: *top = 10 * (*top >> 4) + (*top & 15); break;
        case RULE_NOT: *top = !*top; break;
        case RULE_CHOOSE:
            top -= 2;
            *top = top[0] ? top[1] : top[2];
            break;
        case RULE_ADD:
            top--;
            *top += top[1];
            break;
        case RULE_SUBTRACT:
            top--;
            *top -= top[1];
            break;
        case RULE_MULTIPLY:
            top--;
            *top *= top[1];
            break;
        case RULE_SHIFT_RIGHT:
            top--;
            *top >>= top[1] & 63;
            break;
        case RULE_BIT_AND:
            top--;
            *top &= top[1];
            break;
        case RULE_BOTH:
            top--;
            *top = *top && top[1];
            break;
        case RULE_EITHER:
            top--;
            *top = *top || top[1];
            break;
        case RULE_EQUAL:
            top--;
            *top = *top == top[1];
            break;
        case RULE_LESS:
            top--;
            *top = *top < top[1];
            break;
        default: break;
        }
    }
}
