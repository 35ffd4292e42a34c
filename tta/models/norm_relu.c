// y = relu(BatchNorm(x) + shortcut) with the batch's statistics, and its gradient.
//
// Values are float32, rows x CHANNELS, a row being one pixel of one image. Each direction is one
// pass for the sums and one for the result. norm_relu.py compiles this file once for each width,
// defining CHANNELS (a multiple of 16) and LANES (floats in a vector register: 8 or 16).

#include <immintrin.h>
#include <math.h>
#include <stddef.h>

#define UNROLL _Pragma("GCC unroll 8")
#define FOR(i, n) for (ptrdiff_t i = 0; i < (n); i++)

// A block is summed in float32 while it is in the first cache; blocks are added up in float64.
enum { VECTORS = CHANNELS / LANES, BLOCK = 2048 / CHANNELS + 1, AHEAD = 1024 };
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define AT(pointer, row, v) (*(vec *)((pointer) + (row) * CHANNELS + (v) * LANES))

// One bit for each value says whether it passed the ReLU. A NaN does, as in PyTorch.
#if LANES == 16
typedef unsigned short flags;
#define POSITIVE(value) _mm512_cmp_ps_mask(value, _mm512_setzero_ps(), _CMP_NLE_UQ)
#define WHERE(open, value) _mm512_maskz_mov_ps(open, value)
#else
typedef unsigned char flags;
typedef int lanes __attribute__((vector_size(32)));
#define POSITIVE(value) _mm256_movemask_ps(_mm256_cmp_ps(value, _mm256_setzero_ps(), _CMP_NLE_UQ))
#define WHERE(open, value) \
    (vec)((((int)(open) & (lanes){1, 2, 4, 8, 16, 32, 64, 128}) != 0) & (lanes)(value))
#endif

typedef struct { ptrdiff_t rows, threads; } Shape;
#define START(s, thread) ((s).rows * (thread) / (s).threads)
#define EACH_BLOCK(s, thread) \
    for (ptrdiff_t first = START(s, thread), stop = START(s, thread + 1), end; \
         end = first + BLOCK < stop ? first + BLOCK : stop, first < stop; first = end)
#define EACH_VECTOR(from, to) for (ptrdiff_t row = from; row < to; row++) UNROLL FOR(v, VECTORS)

// Writes y, which of its values passed the ReLU, and x's mean and biased variance.
void forward(Shape s, double eps, const float *x, const float *shortcut, const float *weight,
             const float *bias, float *y, flags *passed, float *mean, float *variance) {
    double sums[s.threads][CHANNELS], squares[s.threads][CHANNELS];
#pragma omp parallel for num_threads(s.threads)
    FOR(thread, s.threads) {
        FOR(c, CHANNELS) sums[thread][c] = squares[thread][c] = 0;
        EACH_BLOCK(s, thread) {
            // Squares about the block's own mean keep a small variance that has a large mean.
            vec centre[VECTORS] = {0}, rest[VECTORS] = {0}, spread[VECTORS] = {0};
            double n = end - first;
            EACH_VECTOR(first, end) centre[v] += AT(x, row, v);
            FOR(v, VECTORS) centre[v] /= (float)n;
            EACH_VECTOR(first, end) {
                vec d = AT(x, row, v) - centre[v];
                rest[v] += d, spread[v] += d * d;
            }
            FOR(c, CHANNELS) {
                double m = ((float *)centre)[c], r = ((float *)rest)[c];
                sums[thread][c] += n * m + r;
                squares[thread][c] += ((float *)spread)[c] + 2 * m * r + n * m * m;
            }
        }
    }
    float scale[CHANNELS];
    FOR(c, CHANNELS) {
        double sum = 0, square = 0;
        FOR(thread, s.threads) sum += sums[thread][c], square += squares[thread][c];
        mean[c] = sum / s.rows;
        variance[c] = (square - sum * sum / s.rows) / s.rows;
        scale[c] = weight[c] / sqrt(variance[c] + eps);
    }
#pragma omp parallel for num_threads(s.threads)
    FOR(thread, s.threads) EACH_VECTOR(START(s, thread), START(s, thread + 1)) {
        vec value = (AT(x, row, v) - AT(mean, 0, v)) * AT(scale, 0, v) + AT(bias, 0, v);
        if (shortcut) value += AT(shortcut, row, v);
        flags open = POSITIVE(value);
        AT(y, row, v) = WHERE(open, value);
        if (passed) passed[row * VECTORS + v] = open;
    }
}

// Writes the gradients for x, the shortcut if there is one, the weight and the bias.
void backward(Shape s, double eps, const float *dy, const float *x, const flags *passed,
              const float *weight, const float *mean, const float *variance,
              float *dx, float *d_shortcut, float *d_weight, float *d_bias) {
    double sums[s.threads][CHANNELS], products[s.threads][CHANNELS];
#define GATED(row, v) WHERE(passed[row * VECTORS + v], AT(dy, row, v))
#pragma omp parallel for num_threads(s.threads)
    FOR(thread, s.threads) {
        FOR(c, CHANNELS) sums[thread][c] = products[thread][c] = 0;
        EACH_BLOCK(s, thread) {
            vec sum[VECTORS] = {0}, product[VECTORS] = {0};
            EACH_VECTOR(first, end) {
                __builtin_prefetch((float *)&AT(x, row, v) + AHEAD);  // x has left the caches
                vec g = GATED(row, v);
                sum[v] += g, product[v] += g * (AT(x, row, v) - AT(mean, 0, v));
            }
            FOR(c, CHANNELS) {
                sums[thread][c] += ((float *)sum)[c];
                products[thread][c] += ((float *)product)[c];
            }
        }
    }
    float scale[CHANNELS], offset[CHANNELS], slope[CHANNELS];
    FOR(c, CHANNELS) {
        double sum = 0, product = 0, inverse = 1 / sqrt(variance[c] + eps);
        FOR(thread, s.threads) sum += sums[thread][c], product += products[thread][c];
        d_bias[c] = sum, d_weight[c] = product * inverse;
        scale[c] = weight[c] * inverse;
        offset[c] = sum / s.rows, slope[c] = product * inverse * inverse / s.rows;
    }
#pragma omp parallel for num_threads(s.threads)
    FOR(thread, s.threads) EACH_VECTOR(START(s, thread), START(s, thread + 1)) {
        vec g = GATED(row, v), centred = AT(x, row, v) - AT(mean, 0, v);
        AT(dx, row, v) = (g - AT(offset, 0, v) - centred * AT(slope, 0, v)) * AT(scale, 0, v);
        if (d_shortcut) AT(d_shortcut, row, v) = g;
    }
}
