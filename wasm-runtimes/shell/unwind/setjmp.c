// setjmp and longjmp.
//
// The frames outside setjmp's caller do not run while a jump to it is allowed, so longjmp finds
// their records unchanged on its own stack. A jmp_buf thus keeps only the innermost records, and
// may be copied as any other.

#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

#include "unwind.h"

struct landing {
    char *stack_pointer;
    // The innermost segment at the time. Only its records count.
    void *segment;
    // The bytes of `inner` that are used, and those of the records that follow them.
    uint32_t inner_size;
    uint32_t outer_size;
    // Shows that the outer records are still the same, and so that `inner` has all of the caller's.
    uint64_t outer_hash;
    char inner[sizeof(__jmp_buf) - 32];
};
_Static_assert(sizeof(struct landing) == sizeof(__jmp_buf), "a jmp_buf holds a landing");

struct jump {
    const struct landing *landing;
    int value;
};

static uint64_t hash(const char *words, size_t size) {
    uint64_t sum = 0;
    for (size_t offset = 0; offset < size; offset += sizeof sum) {
        uint64_t word;
        __builtin_memcpy(&word, words + offset, sizeof word);
        sum = (__builtin_rotateleft64(sum, 5) ^ word) * 0x517cc1b727220a95;
    }
    return sum;
}

static bool save(struct unwound_stack *stack, void *argument) {
    struct landing *landing = argument;
    size_t size = stack->end - stack->start;
    size_t excess = size > sizeof landing->inner ? size - sizeof landing->inner : 0;
    landing->stack_pointer = stack->stack_pointer;
    landing->segment = stack->segment;
    landing->outer_size = __builtin_align_up(excess, sizeof landing->outer_hash);
    landing->inner_size = size - landing->outer_size;
    landing->outer_hash = hash(stack->start + landing->inner_size, landing->outer_size);
    memcpy(landing->inner, stack->start, landing->inner_size);
    return true;
}

static bool restore(struct unwound_stack *stack, void *argument) {
    const struct jump *jump = argument;
    const struct landing *landing = jump->landing;
    bool is_its_segment = stack->segment == landing->segment;
    if (!is_its_segment && stack->segment != WHOLE_STACK) {
        return false;
    }
    const char *outer = stack->end - landing->outer_size;
    if (!is_its_segment || landing->inner_size == 0 ||
        landing->outer_size > stack->end - stack->start ||
        hash(outer, landing->outer_size) != landing->outer_hash) {
        __rung_climb("a program jumps to a function that has returned");
    }
    memmove(stack->start + landing->inner_size, outer, landing->outer_size);
    memcpy(stack->start, landing->inner, landing->inner_size);
    stack->end = stack->start + landing->inner_size + landing->outer_size;
    stack->stack_pointer = landing->stack_pointer;
    stack->result = jump->value;
    return true;
}

// After a jump, this function's own frame on C's stack is gone, so it must keep nothing there.
int sigsetjmp(sigjmp_buf buffer, int saves_mask) {
    buffer->__fl = saves_mask;
    if (saves_mask) {
        sigprocmask(SIG_BLOCK, NULL, (sigset_t *)buffer->__ss);
    }
    return __rung_unwind(save, buffer->__jb);
}

int setjmp(jmp_buf buffer) {
    buffer->__fl = 0;
    return __rung_unwind(save, buffer->__jb);
}

_Noreturn void longjmp(jmp_buf buffer, int value) {
    if (buffer->__fl) {
        sigprocmask(SIG_SETMASK, (sigset_t *)buffer->__ss, NULL);
    }
    struct jump jump = {(struct landing *)buffer->__jb, value ? value : 1};
    __rung_unwind(restore, &jump);
    __builtin_trap();
}

int _setjmp(jmp_buf) __attribute__((alias("setjmp")));
_Noreturn void _longjmp(jmp_buf, int) __attribute__((alias("longjmp")));
_Noreturn void siglongjmp(sigjmp_buf, int) __attribute__((alias("longjmp")));
