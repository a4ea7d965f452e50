// A library whose constructor and destructor call back into the program. The loader holds its
// lock meanwhile.
void in_constructor(void);
void in_destructor(void);

__attribute__((constructor)) static void construct(void) { in_constructor(); }
__attribute__((destructor)) static void destruct(void) { in_destructor(); }

// Puts a frame of this library on the stack.
void call(void (*function)(void)) {
  function();
  __asm__ volatile("");
}
