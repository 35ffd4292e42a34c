// y = norm(x) + shortcut, then a ReLU if RELU is 1, for a jet: a value with its first and second
// derivatives along a path. Also the gradient of all three. derivatives/jets.py explains jets.
//
// Each of the three is float32, images x pixels x CHANNELS. Statistics are shared by GROUP
// neighbouring channels and by a part of `together` images: the batch in BatchNorm, one image in
// GroupNorm. With c the centred input and r = (variance + eps)^(-1/2), the product rule gives
//
//     y0 = weight r0 c0 + bias
//     y1 = weight (r0 c1 + r1 c0)
//     y2 = weight (r0 c2 + 2 r1 c1 + r2 c0)
//
// Each direction takes sums for each image, turns them into coefficients, and writes the result.

#include <math.h>
#include <stddef.h>

#define FOR(i, n) for (ptrdiff_t i = 0; i < (n); i++)
#define EACH_IMAGE _Pragma("omp parallel for num_threads(s.threads)") FOR(image, s.images)
#define EACH_CHANNEL _Pragma("omp simd") FOR(c, CHANNELS)
#define EACH_GROUP \
    FOR(part, s.images / s.together) for (ptrdiff_t start = 0; start < CHANNELS; start += GROUP)
#define ITS_CHANNELS for (ptrdiff_t c = start; c < start + GROUP; c++)
#define ITS_IMAGES for (ptrdiff_t image = part * s.together; image / s.together == part; image++)
#define AT(pointer) (pointer)[(image * s.pixels + pixel) * CHANNELS + c]

enum { SUMS = 7, BLOCK = 64 };  // pixels summed in float32; blocks are added up in float64
#define EACH_BLOCK for (ptrdiff_t first = 0; first < s.pixels; first += BLOCK)
#define ITS_PIXELS for (ptrdiff_t pixel = first; pixel < first + BLOCK && pixel < s.pixels; pixel++)

typedef struct { ptrdiff_t images, pixels, together, threads; } Shape;
typedef struct { float *value, *first, *second; } Jet;
typedef double Sums[SUMS][CHANNELS];  // of one image
typedef struct { float mean[3][CHANNELS], r[3][CHANNELS], variance[3][CHANNELS]; } Statistics;
typedef struct { float offset[3][CHANNELS], slope[3][CHANNELS]; } Corrections;  // both of one part

#define CENTRED(mean) \
    float c0 = AT(x.value) - mean[0][c], c1 = AT(x.first) - mean[1][c], \
          c2 = AT(x.second) - mean[2][c]

// The sums of x0, x1, x2, x0 x0, x0 x1, x1 x1 and x0 x2. They are taken about the image's own
// means, which keeps a small variance that has a large mean.
static void moments(Shape s, ptrdiff_t image, Jet x, Sums sum) {
    float centre[3][CHANNELS] = {0};
    FOR(pixel, s.pixels) EACH_CHANNEL {
        centre[0][c] += AT(x.value), centre[1][c] += AT(x.first), centre[2][c] += AT(x.second);
    }
    FOR(k, 3) EACH_CHANNEL centre[k][c] /= s.pixels;
    FOR(k, SUMS) EACH_CHANNEL sum[k][c] = 0;
    EACH_BLOCK {
        float t[SUMS][CHANNELS] = {0};
        ITS_PIXELS EACH_CHANNEL {
            CENTRED(centre);
            t[0][c] += c0, t[1][c] += c1, t[2][c] += c2;
            t[3][c] += c0 * c0, t[4][c] += c0 * c1, t[5][c] += c1 * c1, t[6][c] += c0 * c2;
        }
        FOR(k, SUMS) EACH_CHANNEL sum[k][c] += t[k][c];
    }
    static const int factors[4][2] = {{0, 0}, {0, 1}, {1, 1}, {0, 2}};
    FOR(k, 4) EACH_CHANNEL {
        int i = factors[k][0], j = factors[k][1];
        double a = centre[i][c], b = centre[j][c];
        sum[3 + k][c] += a * sum[j][c] + b * sum[i][c] + s.pixels * a * b;
    }
    FOR(k, 3) EACH_CHANNEL sum[k][c] += s.pixels * (double)centre[k][c];
}

void forward(Shape s, double eps, Jet x, Jet shortcut, Jet y, const float *weight,
             const float *bias, Statistics *statistics, Sums *sums) {
    EACH_IMAGE moments(s, image, x, sums[image]);
    EACH_GROUP {
        double m[SUMS] = {0};
        ITS_IMAGES ITS_CHANNELS FOR(k, SUMS) m[k] += sums[image][k][c];
        FOR(k, SUMS) m[k] /= s.together * s.pixels * GROUP;
        double v[3] = {m[3] - m[0] * m[0], 2 * (m[4] - m[0] * m[1]),
                       2 * (m[5] - m[1] * m[1] + m[6] - m[0] * m[2])};
        double r0 = 1 / sqrt(v[0] + eps), by_v = -r0 * r0 * r0 / 2, by_vv = -1.5 * r0 * r0 * by_v;
        double r[3] = {r0, by_v * v[1], by_vv * v[1] * v[1] + by_v * v[2]};
        Statistics *p = statistics + part;
        ITS_CHANNELS FOR(k, 3) p->mean[k][c] = m[k], p->r[k][c] = r[k], p->variance[k][c] = v[k];
    }
    EACH_IMAGE {
        const Statistics *p = statistics + image / s.together;
        float scale[3][CHANNELS];
        FOR(k, 3) EACH_CHANNEL scale[k][c] = weight[c] * p->r[k][c];
        FOR(pixel, s.pixels) EACH_CHANNEL {
            CENTRED(p->mean);
            float y0 = scale[0][c] * c0 + bias[c], y1 = scale[0][c] * c1 + scale[1][c] * c0;
            float y2 = scale[0][c] * c2 + 2 * scale[1][c] * c1 + scale[2][c] * c0;
            if (SHORTCUT)
                y0 += AT(shortcut.value), y1 += AT(shortcut.first), y2 += AT(shortcut.second);
            float open = !(RELU && y0 <= 0);
            AT(y.value) = open * y0, AT(y.first) = open * y1, AT(y.second) = open * y2;
        }
    }
}

#define GATED \
    float open = !(RELU && AT(y) <= 0); \
    float g0 = open * AT(dy.value), g1 = open * AT(dy.first), g2 = open * AT(dy.second)

// The sums of g0, g1 and g2, and the gradients for weight r0, weight r1 and weight r2.
static void gradient_sums(Shape s, ptrdiff_t image, Jet x, const float *y, Jet dy,
                          const Statistics *p, Sums sum) {
    FOR(k, 6) EACH_CHANNEL sum[k][c] = 0;
    EACH_BLOCK {
        float t[6][CHANNELS] = {0};
        ITS_PIXELS EACH_CHANNEL {
            CENTRED(p->mean);
            GATED;
            t[0][c] += g0, t[1][c] += g1, t[2][c] += g2;
            t[3][c] += g0 * c0 + g1 * c1 + g2 * c2;
            t[4][c] += g1 * c0 + 2 * g2 * c1;
            t[5][c] += g2 * c0;
        }
        FOR(k, 6) EACH_CHANNEL sum[k][c] += t[k][c];
    }
}

// `y` is the value that `forward` wrote. The gradients for the weight and the bias are added to.
void backward(Shape s, Jet x, Jet dy, Jet dx, Jet d_shortcut, const float *y, const float *weight,
              const Statistics *statistics, float *d_weight, float *d_bias, Sums *sums,
              Corrections *corrections) {
    EACH_IMAGE gradient_sums(s, image, x, y, dy, statistics + image / s.together, sums[image]);
    EACH_GROUP {
        const Statistics *p = statistics + part;
        double r0 = p->r[0][start], r1 = p->r[1][start], r2 = p->r[2][start];
        double g[3] = {0}, d_r[3] = {0}, n = s.together * s.pixels * GROUP;
        ITS_CHANNELS {
            double t[6] = {0};
            ITS_IMAGES FOR(k, 6) t[k] += sums[image][k][c];
            d_bias[c] += t[0], d_weight[c] += r0 * t[3] + r1 * t[4] + r2 * t[5];
            FOR(k, 3) g[k] += weight[c] * t[k], d_r[k] += weight[c] * t[3 + k];
        }
        // What reaches x through the means is an offset, and through the variance a slope.
        double offset[3] = {r0 * g[0] + r1 * g[1] + r2 * g[2], r0 * g[1] + 2 * r1 * g[2], r0 * g[2]};
        double v1 = p->variance[1][start], v2 = p->variance[2][start];
        double by_v = -r0 * r0 * r0 / 2, by_vv = -1.5 * r0 * r0 * by_v;
        double by_vvv = -2.5 * r0 * r0 * by_vv;
        double d_v[3] = {
            d_r[0] * by_v + d_r[1] * by_vv * v1 + d_r[2] * (by_vvv * v1 * v1 + by_vv * v2),
            d_r[1] * by_v + 2 * d_r[2] * by_vv * v1, d_r[2] * by_v};
        ITS_CHANNELS FOR(k, 3) {
            corrections[part].offset[k][c] = offset[k] / n;
            corrections[part].slope[k][c] = 2 * d_v[k] / n;
        }
    }
    EACH_IMAGE {
        const Statistics *p = statistics + image / s.together;
        const Corrections *q = corrections + image / s.together;
        float scale[3][CHANNELS];
        FOR(k, 3) EACH_CHANNEL scale[k][c] = weight[c] * p->r[k][c];
        FOR(pixel, s.pixels) EACH_CHANNEL {
            CENTRED(p->mean);
            GATED;
            AT(dx.value) = scale[0][c] * g0 + scale[1][c] * g1 + scale[2][c] * g2 - q->offset[0][c]
                         + q->slope[0][c] * c0 + q->slope[1][c] * c1 + q->slope[2][c] * c2;
            AT(dx.first) = scale[0][c] * g1 + 2 * scale[1][c] * g2 - q->offset[1][c]
                         + q->slope[1][c] * c0 + 2 * q->slope[2][c] * c1;
            AT(dx.second) = scale[0][c] * g2 - q->offset[2][c] + q->slope[2][c] * c0;
            if (SHORTCUT)
                AT(d_shortcut.value) = g0, AT(d_shortcut.first) = g1, AT(d_shortcut.second) = g2;
        }
    }
}
