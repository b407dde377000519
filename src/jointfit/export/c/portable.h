#ifndef JOINTFIT_FLASH
/* An AVR copies constants to its RAM, unless they are placed in program memory and read from there. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define JOINTFIT_FLASH PROGMEM
#define JOINTFIT_UINT8(entry) pgm_read_byte(&(entry))
#define JOINTFIT_UINT16(entry) pgm_read_word(&(entry))
#define JOINTFIT_UINT32(entry) pgm_read_dword(&(entry))
#define JOINTFIT_FLOAT32(entry) pgm_read_float(&(entry))
#define JOINTFIT_STRING(entry) ((const char *)pgm_read_word(&(entry)))
#else
#define JOINTFIT_FLASH
#define JOINTFIT_UINT8(entry) (entry)
#define JOINTFIT_UINT16(entry) (entry)
#define JOINTFIT_UINT32(entry) (entry)
#define JOINTFIT_FLOAT32(entry) (entry)
#define JOINTFIT_STRING(entry) (entry)
#endif
/* What is inlined is settled here, so that code and stack stay as small as stated above. */
#ifdef __GNUC__
#define JOINTFIT_UNUSED __attribute__((unused))
#define JOINTFIT_CALLED static __attribute__((noinline, unused))
#define JOINTFIT_INLINE static inline __attribute__((always_inline))
#else
#define JOINTFIT_UNUSED
#define JOINTFIT_CALLED static
#define JOINTFIT_INLINE static inline
#endif
#endif
