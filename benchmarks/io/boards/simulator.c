/* Runs `main.elf` on simavr's ATmega328P until it has read all of `rows`, counting instructions. */
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <simavr/sim_io.h>
#include <stdio.h>
#include <stdlib.h>

enum { GPIOR0 = 0x3E, GPIOR1 = 0x4A, GPIOR2 = 0x4B };
static uint32_t count, marked, elapsed;

static uint8_t receive(avr_t *avr, avr_io_addr_t at, void *rows) {
    const int byte = fgetc(rows);
    if (byte == EOF) exit(0);
    return byte;
}
static void send(avr_t *avr, avr_io_addr_t at, uint8_t byte, void *answers) { fputc(byte, answers); }
static void mark(avr_t *avr, avr_io_addr_t at, uint8_t byte, void *none) {
    elapsed = count - marked, marked = count;
}
static uint8_t tell(avr_t *avr, avr_io_addr_t at, void *none) {
    return (elapsed = elapsed << 8 | elapsed >> 24) & 255;
}

int main(void) {
    static elf_firmware_t firmware;
    avr_t *avr = avr_make_mcu_by_name("atmega328p");
    if (elf_read_firmware("main.elf", &firmware) || avr_init(avr)) return 2;
    avr_load_firmware(avr, &firmware);
    avr_register_io_read(avr, GPIOR0, receive, fopen("rows", "rb"));
    avr_register_io_write(avr, GPIOR1, send, fopen("answers", "wb"));
    avr_register_io_write(avr, GPIOR2, mark, NULL);
    avr_register_io_read(avr, GPIOR2, tell, NULL);
    while (avr_run(avr) == cpu_Running) count++;
    return 1;
}
