// Puts a frame of this library on the stack.
void call(void (*function)(void)) {
  function();
  __asm__ volatile("");
}
