/* The interface between cobatch and a kernel in a shared library, for C99 and C++.
 *
 * A plugin names itself with COBATCH_PLUGIN and defines any of the functions below. Arrays are dense and
 * row-major, and `void*` arrays have the call's dtype. Every pointer, to indices too, is on the plugin's
 * device, and is aligned only to its element. Outputs and scratch memory may hold anything on entry, and
 * overlap no input. Calls come one at a time. A CUDA plugin runs in the primary context of device 0, and need
 * not synchronise. */
#ifndef COBATCH_PLUGIN_H
#define COBATCH_PLUGIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */
#include <stdint.h>

#define COBATCH_PLUGIN_VERSION 1

#ifdef __cplusplus
#define COBATCH_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define COBATCH_EXPORT __attribute__((visibility("default")))
#endif

enum { COBATCH_HOST = 0, COBATCH_CUDA = 1 };
enum { COBATCH_F32 = 1, COBATCH_BF16 = 2, COBATCH_F16 = 4 };

/* COBATCH_UNSUPPORTED declines a whole shape, or unaligned pointers. Any other status is a failure. */
enum { COBATCH_OK = 0, COBATCH_UNSUPPORTED = -1 };

typedef struct {
  int32_t version; /* stays first in every version */
  int32_t device;
  int32_t dtypes; /* or-ed together */
  int64_t scratch_bytes;
  const char* name;
} cobatch_plugin_info;

COBATCH_EXPORT const cobatch_plugin_info* cobatch_plugin(void);

#define COBATCH_PLUGIN(name, device, dtypes, scratch_bytes)                                                \
  const cobatch_plugin_info* cobatch_plugin(void) {                                                        \
    static const cobatch_plugin_info info = {COBATCH_PLUGIN_VERSION, device, dtypes, scratch_bytes, name}; \
    return &info;                                                                                          \
  }

typedef struct {
  int32_t dtype;
  int32_t threads;     /* how many the kernel should use */
  uint64_t weights_id; /* equal ids mean equal weights, so a packed copy can be kept */
  void* scratch;       /* [scratch_bytes] */
} cobatch_context;

/* y = x . transpose(w) */
typedef struct {
  cobatch_context context;
  int64_t rows, inputs, outputs;
  const void* x; /* [rows][inputs] */
  const void* w; /* [outputs][inputs] */
  void* y;       /* [rows][outputs] */
} cobatch_matmul_call;
COBATCH_EXPORT int cobatch_matmul(const cobatch_matmul_call* call);

/* Rows starts[e] up to starts[e + 1] are multiplied by transpose(w[e]). An expert may have none. */
typedef struct {
  cobatch_context context;
  int64_t rows, inputs, outputs, experts;
  const void* x;         /* [rows][inputs] */
  const void* w;         /* [experts][outputs][inputs] */
  const int32_t* starts; /* [experts + 1] */
  void* y;               /* [rows][outputs] */
} cobatch_grouped_matmul_call;
COBATCH_EXPORT int cobatch_grouped_matmul(const cobatch_grouped_matmul_call* call);

/* y = the sum, over a row's experts e, of gate * down[e] . (silu(g) * u), where [g, u] = up[e] . x */
typedef struct {
  cobatch_context context;
  int64_t rows, hidden, width, experts, top_k;
  const void* x;      /* [rows][hidden] */
  const void* up;     /* [experts][2 * width][hidden] */
  const void* down;   /* [experts][hidden][width] */
  const int32_t* ids; /* [rows][top_k], distinct within a row */
  const float* gates; /* [rows][top_k] */
  void* y;            /* [rows][hidden] */
} cobatch_moe_call;
COBATCH_EXPORT int cobatch_moe(const cobatch_moe_call* call);

/* y = x / sqrt(mean(x * x) + epsilon) * weight */
typedef struct {
  cobatch_context context;
  int64_t rows, width;
  float epsilon;
  const void* x;      /* [rows][width] */
  const void* weight; /* [width] */
  void* y;            /* [rows][width] */
} cobatch_rms_norm_call;
COBATCH_EXPORT int cobatch_rms_norm(const cobatch_rms_norm_call* call);

/* sum = x + residual, and y = rms_norm(sum) */
typedef struct {
  cobatch_context context;
  int64_t rows, width;
  float epsilon;
  const void *x, *residual; /* [rows][width] */
  const void* weight;       /* [width] */
  void *y, *sum;            /* [rows][width] */
} cobatch_add_rms_norm_call;
COBATCH_EXPORT int cobatch_add_rms_norm(const cobatch_add_rms_norm_call* call);

typedef struct {
  cobatch_context context;
  int64_t rows, width;
  const void* x; /* [rows][width] */
  void* y;       /* [rows][width] */
} cobatch_softmax_call;
COBATCH_EXPORT int cobatch_softmax(const cobatch_softmax_call* call);

/* Causal attention. A sequence's queries are its last positions, so one query is a decode step and as many
 * queries as keys are a whole prefill. Head h reads KV head h / (heads / kv_heads). */
typedef struct {
  cobatch_context context;
  int64_t rows, keys, sequences, heads, kv_heads, head_dim;
  float scale;
  const void* q;                            /* [rows][heads][head_dim] */
  const void *k, *v;                        /* [keys][kv_heads][head_dim] */
  const int32_t *query_starts, *key_starts; /* [sequences + 1] */
  void* y;                                  /* [rows][heads][head_dim] */
} cobatch_attention_call;
COBATCH_EXPORT int cobatch_attention(const cobatch_attention_call* call);

/* The top_k largest logits, in any order, with their shares of the softmax over all experts. */
typedef struct {
  cobatch_context context;
  int64_t rows, experts, top_k;
  const void* logits; /* [rows][experts] */
  int32_t* ids;       /* [rows][top_k] */
  float* gates;       /* [rows][top_k] */
} cobatch_top_k_call;
COBATCH_EXPORT int cobatch_top_k(const cobatch_top_k_call* call);

/* y[row] = the sum over j of gates[row][j] * x[row][j] */
typedef struct {
  cobatch_context context;
  int64_t rows, top_k, width;
  const void* x;      /* [rows][top_k][width] */
  const float* gates; /* [rows][top_k] */
  void* y;            /* [rows][width] */
} cobatch_combine_call;
COBATCH_EXPORT int cobatch_combine(const cobatch_combine_call* call);

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */
#endif
