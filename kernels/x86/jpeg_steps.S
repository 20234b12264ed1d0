/* The loop of kernels/jpeg/steps.c, with BMI2. It needs every register, and both GCC and Clang
 * spill in it. A lane's slot is kept as a pointer into jpeg_lanes.table. */
#include <cet.h>

#include "kernels/jpeg/dimensions.h"
#include "kernels/x86/jpeg_layout.h"

        .intel_syntax noprefix
        .text

/* rdi is the struct jpeg_lanes; rax and rcx are scratch. */

/* Calls a macro for each of `count` lanes, with its number and its registers: the slot and its low
 * byte, the bits, and the position as 32 and as 16 bits. */
.macro each_lane count, name, action
        \action \name, 0, rbx, bl, r8, r12d, r12w
.if \count > 1
        \action \name, 1, rbp, bpl, r9, r13d, r13w
.endif
.if \count > 2
        \action \name, 2, rsi, sil, r10, r14d, r14w
.endif
.if \count > 3
        \action \name, 3, rdx, dl, r11, r15d, r15w
.endif
.endm

.macro load_lane name, lane, slot, low, bits, position, mark
        mov     eax, [rdi + AT_SLOT + 4 * \lane]
        lea     \slot, [rdi + 2 * rax + AT_TABLE]
        mov     \position, [rdi + AT_POSITION + 4 * \lane]
.endm

.macro store_lane name, lane, slot, low, bits, position, mark
        lea     rcx, [\slot - AT_TABLE]
        sub     rcx, rdi
        shr     ecx, 1
        mov     [rdi + AT_SLOT + 4 * \lane], ecx
        mov     [rdi + AT_POSITION + 4 * \lane], \position
.endm

.macro refill name, lane, slot, low, bits, position, mark
        mov     eax, \position
        shr     eax, 3
        mov     ecx, \position
        and     ecx, 7
        mov     \bits, [rdi + rax + AT_BYTES]
        bswap   \bits
        shlx    \bits, \bits, rcx
.endm

.macro take_step name, lane, slot, low, bits, position, mark
        movzx   ecx, word ptr [\slot]
        shrx    rax, \bits, rcx
        add     eax, ecx
        movzx   ecx, byte ptr [rdi + 8 * rax + STEP_ADVANCE]
        test    ecx, ecx
        jz      .L\name\()_stop\lane
        vpmovsxbw xmm0, [rdi + 8 * rax + STEP_FIRSTS]
        vmovd   [\slot + TO_COEFFICIENT(\lane) + 2], xmm0
        lea     \slot, [\slot + 2 * rcx]
        or      \low, [rdi + 8 * rax + STEP_FINISH]
        movzx   ecx, byte ptr [rdi + 8 * rax + STEP_SHIFT]
        shrx    rcx, \bits, rcx
        add     cx, [rdi + 8 * rax + STEP_BIAS]
        movzx   eax, byte ptr [rdi + 8 * rax + STEP_BITS]
        mov     [\slot + TO_COEFFICIENT(\lane)], cx
        shlx    \bits, \bits, rax
        add     \position, eax
.endm

.macro mark_step name, lane, slot, low, bits, position, mark
        take_step \name, \lane, \slot, \low, \bits, \position, \mark
        mov     [\slot + TO_MARK(\lane)], \mark
.endm

.macro stop name, lane, slot, low, bits, position, mark
.L\name\()_stop\lane:
        mov     eax, \lane
        jmp     .L\name\()_leave
.endm

.macro run_lanes kind, count, name
.L\name:
        each_lane \count, \name, load_lane
        .p2align 5
.L\name\()_loop:
        each_lane \count, \name, refill
.rept JPEG_STEPS_PER_REFILL
        each_lane \count, \name, \kind\()_step
.endr
        jmp     .L\name\()_loop
        each_lane \count, \name, stop
.L\name\()_leave:
        each_lane \count, \name, store_lane
        jmp     .L\kind\()_return
.endm

.macro function kind, symbol
        .globl  \symbol
        .hidden \symbol
        .type   \symbol, @function
        .p2align 5
\symbol:
        .cfi_startproc
        _CET_ENDBR
.irp saved, rbx, rbp, r12, r13, r14, r15
        push    \saved
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset \saved, 0
.endr
        cmp     esi, 3
        ja      .L\kind\()4
        je      .L\kind\()3
        cmp     esi, 2
        je      .L\kind\()2
.irp count, 1, 2, 3, 4
        run_lanes \kind, \count, \kind\count
.endr
.L\kind\()_return:
.irp saved, r15, r14, r13, r12, rbp, rbx
        pop     \saved
        .cfi_adjust_cfa_offset -8
.endr
        ret
        .cfi_endproc
        .size   \symbol, . - \symbol
.endm

        function take, jpeg_take_steps_bmi2
        function mark, jpeg_mark_steps_bmi2

        .section .note.GNU-stack, "", @progbits
