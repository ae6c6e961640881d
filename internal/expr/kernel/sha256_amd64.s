#include "go_asm.h"
#include "textflag.h"

// Each message has two registers of state and four of its last sixteen words:
// X1, X2 and X3 to X6 for the first, X7, X8 and X9 to X12 for the second. The
// round instruction reads X0.

#define ROUNDS(n, abef, cdgh, w) \
	MOVOU (shaTables_rounds+16*n)(AX), X0; PADDL w, X0; \
	SHA256RNDS2 X0, abef, cdgh; \
	PSHUFL $0x0e, X0, X0; \
	SHA256RNDS2 X0, cdgh, abef

// Four rounds of each message on words from the block.
#define READ(n, a, b) \
	MOVOU (16*n)(SI), a; PSHUFB X14, a; ROUNDS(n, X1, X2, a); \
	MOVOU (16*n)(DI), b; PSHUFB X14, b; ROUNDS(n, X7, X8, b)

// The next four words take the place of the oldest.
#define SCHEDULE(w0, w1, w2, w3) \
	SHA256MSG1 w1, w0; \
	MOVO w3, X13; PALIGNR $4, w2, X13; PADDL X13, w0; \
	SHA256MSG2 w3, w0

#define DERIVE(n, a0, a1, a2, a3, b0, b1, b2, b3) \
	SCHEDULE(a0, a1, a2, a3); ROUNDS(n, X1, X2, a0); \
	SCHEDULE(b0, b1, b2, b3); ROUNDS(n, X7, X8, b0)

#define SIXTEEN(n) \
	DERIVE((n+0), X3, X4, X5, X6, X9, X10, X11, X12); \
	DERIVE((n+1), X4, X5, X6, X3, X10, X11, X12, X9); \
	DERIVE((n+2), X5, X6, X3, X4, X11, X12, X9, X10); \
	DERIVE((n+3), X6, X3, X4, X5, X12, X9, X10, X11)

#define ADD(saved, state) MOVOU saved(SP), X0; PADDL X0, state

#define WRITE(to, abef, cdgh) \
	MOVO cdgh, X0; \
	PUNPCKHQDQ abef, X0; PSHUFB X14, X0; MOVOU X0, (to); \
	PUNPCKLQDQ abef, cdgh; PSHUFB X14, cdgh; MOVOU cdgh, 16(to)

// func sumPairWithSHAInstructions(sumA, sumB *[32]byte, a, b *paddedMessage, blocks int)
TEXT ·sumPairWithSHAInstructions(SB), NOSPLIT, $64-40
	MOVQ  a+16(FP), SI
	MOVQ  b+24(FP), DI
	MOVQ  blocks+32(FP), CX
	LEAQ  ·shaConstants(SB), AX
	MOVOU shaTables_swapWords(AX), X14
	MOVOU shaTables_initial(AX), X1
	MOVOU (shaTables_initial+16)(AX), X2
	MOVO  X1, X7
	MOVO  X2, X8

block:
	MOVOU X1, 0(SP)
	MOVOU X2, 16(SP)
	MOVOU X7, 32(SP)
	MOVOU X8, 48(SP)
	READ(0, X3, X9)
	READ(1, X4, X10)
	READ(2, X5, X11)
	READ(3, X6, X12)
	SIXTEEN(4)
	SIXTEEN(8)
	SIXTEEN(12)
	ADD(0, X1)
	ADD(16, X2)
	ADD(32, X7)
	ADD(48, X8)
	ADDQ  $64, SI
	ADDQ  $64, DI
	DECQ  CX
	JGT   block

	MOVOU shaTables_swapWhole(AX), X14
	MOVQ  sumA+0(FP), SI
	MOVQ  sumB+8(FP), DI
	WRITE(SI, X1, X2)
	WRITE(DI, X7, X8)
	RET
