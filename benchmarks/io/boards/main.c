/* Reads rows from the host, and writes back for each the status that `classify` returns, the
   instructions and the bytes of stack that it took, and its outputs. */
#include <stdint.h>

int classify(const void *row, void *outputs);
static uint64_t row[ROW_BYTES / 8 + 1];
static int32_t answer[3 + N_OUTPUTS];
#define PAINT 0xA5

#ifdef __AVR__
/* `simulator.c` answers at three spare registers. */
#include <avr/io.h>
extern uint8_t __heap_start;
#define BOTTOM (&__heap_start)
#define STACK(top) top = (uint8_t *)SP + 1
#define MARK() (GPIOR2 = 0)
static int receive(void) {
    for (unsigned k = 0; k < ROW_BYTES; k++) ((uint8_t *)row)[k] = GPIOR0;
    return 1;
}
static uint32_t elapsed(void) {
    uint32_t count = 0;
    for (int k = 0; k < 4; k++) count = count << 8 | GPIOR2;
    return count;
}
static void send(void) {
    for (unsigned k = 0; k < sizeof answer; k++) GPIOR1 = ((uint8_t *)answer)[k];
}
int main(void) {
#else
/* QEMU answers semihosting calls. */
extern uint8_t data_start[], data_end[], data_image[], end[];
#define BOTTOM end
static volatile uint32_t marks[2];
#ifdef __riscv
#define STACK(top) __asm__ volatile("mv %0, sp" : "=r"(top))
#define MARK() { uint32_t now; __asm__ volatile(".insn i 0x73, 2, %0, x0, -1022" : "=r"(now)); marks[0] = marks[1], marks[1] = now; }
static uint32_t elapsed(void) { return marks[1] - marks[0]; }
static int host(int service, const void *arguments) {
    register int a0 __asm__("a0") = service;
    register const void *a1 __asm__("a1") = arguments;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\nslli x0, x0, 31\nebreak\nsrai x0, x0, 7\n.option pop"
                     : "+r"(a0) : "r"(a1) : "memory");
    return a0;
}
__asm__(".section .vectors, \"ax\"\n.global reset\nreset: la sp, stack_top\nj start\n.text");
#else
#define SYSTICK ((volatile uint32_t *)0xE000E010)
#define STACK(top) __asm__ volatile("mov %0, sp" : "=r"(top))
#define MARK() (marks[0] = marks[1], marks[1] = SYSTICK[2])
static uint32_t elapsed(void) { return (marks[0] - marks[1]) & 0xFFFFFF; }
static int host(int service, const void *arguments) {
    register int r0 __asm__("r0") = service;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
extern uint8_t stack_top[];
void start(void);
__attribute__((section(".vectors"))) const void *const reset[] = {stack_top, (const void *)start};
#endif
static uintptr_t files[2];
static int transfer(int service, uintptr_t file, void *bytes, uintptr_t size) {
    const uintptr_t arguments[] = {file, (uintptr_t)bytes, size};
    return host(service, arguments);
}
static int receive(void) { return !transfer(6, files[0], row, ROW_BYTES); }
static void send(void) { transfer(5, files[1], answer, sizeof answer); }
void start(void) {
    for (volatile uint8_t *byte = data_start; byte < end; byte++)
        *byte = byte < data_end ? data_image[byte - data_start] : 0;
    files[0] = transfer(1, (uintptr_t) "rows", (void *)1, 4);
    files[1] = transfer(1, (uintptr_t) "answers", (void *)5, 7);
#ifndef __riscv
    SYSTICK[1] = 0xFFFFFF, SYSTICK[2] = 0, SYSTICK[0] = 5;
#endif
#endif
    while (receive()) {
        volatile uint8_t *top, *byte, *bottom;
        STACK(top);
        bottom = top - BOTTOM > MOST_STACK ? top - MOST_STACK : BOTTOM;
        for (byte = bottom; byte < top; byte++) *byte = PAINT;
        MARK();
        const int status = classify(row, answer + 3);
        MARK();
        for (byte = bottom; byte < top && *byte == PAINT;) byte++;
        answer[0] = status, answer[2] = top - byte, answer[1] = elapsed();
        send();
    }
#ifndef __AVR__
    host(0x18, (void *)0x20026);
#endif
}
