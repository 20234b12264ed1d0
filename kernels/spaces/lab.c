#include "kernels/spaces/lab.h"

#include "kernels/portable_math.h"

static const double white[3] = {0.950456, 1, 1.088754};
static const double xyz_of_rgb[3][3] = {
    {0.412453, 0.357580, 0.180423}, {0.212671, 0.715160, 0.072169}, {0.019334, 0.119193, 0.950227}};
static const double rgb_of_xyz[3][3] = {{3.240479, -1.53715, -0.498535},
                                        {-0.969256, 1.875991, 0.041556},
                                        {0.055648, -0.204043, 1.057311}};

static double power(double base, double exponent)
{
    return portable_exp(exponent * portable_log(base));
}

/* OpenCV fills its tables in single precision, which decides some entries. */
static float linear_of(float level)
{
    return (float)(level <= 0.04045 ? level / 12.92 : power((level + 0.055) / 1.055, 2.4));
}

static float level_of(float linear)
{
    return (float)(linear <= 0.0031308 ? linear * 12.92 : 1.055 * power(linear, 1 / 2.4) - 0.055);
}

/* OpenCV's cube root drops the bits that a float has no room for. */
static float root_of(float linear)
{
    if (linear < 216.0f / 24389)
        return fmaf(linear, 841.0f / 108, 16.0f / 116);
    double root = power(linear, 1.0 / 3);
    return (float)root > root ? nextafterf((float)root, 0) : (float)root;
}

static void fill_lightness(uint16_t entry[2], int level)
{
    const float one = 1 << LAB_BACK_BITS;
    float root = (float)level * 100 * one / (255 * 116) + 16 * one / 116;
    float line = (float)level * one * 180 / (17 * 24389);
    entry[0] = (uint16_t)rintf(level <= 20 ? line : root * root * root / (one * one));
    entry[1] = (uint16_t)rintf(root);
}

void lab_tables_init(struct lab_tables *tables)
{
    *tables = (struct lab_tables){0};
    for (int row = 0; row < 3; row++) {
        for (int c = 0; c < 3; c++) {
            const double one = 1 << LAB_MATRIX_BITS;
            tables->to_xyz[row][c] = (int)rint(one * xyz_of_rgb[row][c] / white[row]);
            tables->from_xyz[row][c] = (int)rint(one * rgb_of_xyz[row][c] * white[c]);
        }
    }
    for (int i = 0; i < 256; i++) {
        tables->linear[i] = (uint16_t)rintf(LAB_LINEAR_ONE * linear_of((float)i / 255));
        fill_lightness(tables->lightness[i], i);
    }
    for (int i = 0; i <= LAB_LINEAR_ONE; i++)
        tables->root[i] =
            (uint16_t)rintf((1 << LAB_ROOT_BITS) * root_of((float)i * (1.0f / LAB_LINEAR_ONE)));
    for (int i = 0; i < LAB_BACK_LEVELS; i++)
        tables->level[i] = cv_level(255 * level_of((float)i / LAB_BACK_LEVELS));
}
