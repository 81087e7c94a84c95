/* A game's rules turn its RAM into rewards, lives and endings. They are short programs for a stack of integers,
 * which envs/atari/console/rules.py compiles from games.toml. */
#pragma once
#include "riot.h"

// clang-format off
#define RULE_OPERATIONS(X) \
    X(PUSH) X(LOAD) X(LOAD_OLD) X(STORE) X(READ_RAM) /* these are followed by a number */ \
    X(BCD) X(NOT) X(CHOOSE) X(ADD) X(SUBTRACT) X(MULTIPLY) X(SHIFT_RIGHT) X(BIT_AND) X(BOTH) X(EITHER) X(EQUAL) X(LESS)

#define AS_RULE_OPERATION(name) RULE_##name,
typedef enum { RULE_OPERATIONS(AS_RULE_OPERATION) RULE_OPERATION_COUNT } RuleOperation;
// clang-format on

enum { REWARD, LIVES, OVER, VARIABLES = 16, RULE_STACK = 32, LONGEST_RULES = 1024 };

typedef struct {
    int length;
    int32_t words[LONGEST_RULES];
} Rules;

bool rules_are_sound(const Rules *rules);
void follow_rules(const Rules *rules, const uint8_t *ram, int32_t *variables);
