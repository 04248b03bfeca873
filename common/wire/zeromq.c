/* zeromq.c: libzmq, loaded when it is first needed. */
#include "common/wire/zeromq.h"

LAZY_DEFINE(libzmq, ZEROMQ_FUNCTIONS, "libzmq.so.5")
