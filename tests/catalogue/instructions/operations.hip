// Healthy: evaluates one list of expressions on the GPU and on the CPU, and compares the bits.
// One kernel gives each lane its own inputs and the other gives each wave one set, so that both the
// vector and the scalar ALU are used.
#include "catalogue.h"

#pragma clang fp contract(off)
#define BOTH __host__ __device__ __forceinline__
#define CASE(...) sink(__LINE__, __VA_ARGS__)

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
template <class T, int size> using Vector = T __attribute__((ext_vector_type(size)));
typedef _Float16 half;

const u32 samples = 150, most_results = 400;

struct Input {
  u64 bits[3];
  double reals[3];
};

template <class T> BOTH T least(T a, T b) { return b < a ? b : a; }
template <class T> BOTH T most(T a, T b) { return a < b ? b : a; }
template <class To, class From> BOTH To as(From value) { return __builtin_bit_cast(To, value); }

template <class T> BOTH u32 compare(T a, T b) {
  return (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a < b) << 4 | !(b <= a) << 5;
}

// U and S are the unsigned and the signed type of one width.
template <class U, class S, class Sink> BOTH void integers(U a, U b, U c, Sink &sink) {
  const u32 width = 8 * sizeof(U), count = b % width;
  S x = a, y = b, z = c;
  CASE(U(a + b + c));
  CASE(U(a - b));
  CASE(U(1u * a * b + c));
  CASE(U(a / (b | 1) ^ a % (c | 1)));
  CASE(S(x / 2 / S(b | 1) + x / 2 % S(c | 1) / 2));
  CASE(U(a / 7 + U(x / 10)));
  CASE(U((a & ~b) ^ (b | ~c)));
  CASE(U((a & b) | (~a & c)));
  CASE(U(~(a ^ b)));
  CASE(U((1u * a << count) + c));
  CASE(U(a >> count));
  CASE(S(x >> count));
  CASE(U(1u * a << count | a >> (width - count) % width));
  CASE(U(least(a, b) - most(b, c)));
  CASE(most(least(x, y), z));
  CASE(least(least(x, y), z));
  CASE(least(most(x, S(-5)), S(100)));
  CASE(U(x < 0 ? 0 - a : a));
  CASE(compare(a, b) | compare(x, z) << 8);
  CASE(a > 0x61 && y != -100 ? b : c);
  CASE(U(a + b) < a ? U(~U()) : U(a + b));
  CASE(a > b ? U(a - b) : U());
}

template <class Sink> BOTH void bits(u64 wide, u32 a, u32 b, u32 c, Sink &sink) {
  CASE(u64(a) * b + wide);
  CASE(u64(int64_t(int(a)) * int(b)) + wide);
  CASE(u64((unsigned __int128)wide * (u64(a) << 32 | b) >> 64));
  CASE((a & 0xffffff) * (b & 0xffffff) + c);
  CASE(int64_t(int(a << 8) >> 8) * (int(b << 8) >> 8));
  CASE((a >> 5 & 0x7ff) + (int(b << 7) >> 19));
  CASE(a >> b % 32 & (1u << c % 32) - 1);
  CASE(u8(a >> 8) + int8_t(b >> 16) + u16(c >> 16) * 3);
  CASE(a << 16 | b >> 16);
  CASE(a & 0xff00ff00 | (b >> 8 & 0xff) | (c & 0xff) << 16);
  CASE((a | 1u << b % 32) & ~(1u << c % 32));
  CASE((a << 2) + b ^ (a + c << 3));
  CASE(a >> b % 32 & 1 ? b : c);
  CASE(wide >> 17 & 0xfffffffffff);
  CASE(wide + 0xfffffff0u ^ wide + -70000l);
  CASE(int64_t(wide) < -70000 ? int64_t(int(a)) : int64_t(int16_t(b)));
  CASE(__builtin_popcount(a) + 100 * __builtin_popcountl(wide));
  CASE(__builtin_clz(a | 1) + 100 * __builtin_clzl(wide | 1));
  CASE(__builtin_ffs(a) + 100 * __builtin_ffsl(wide));
  CASE(__builtin_bitreverse32(a) + __builtin_bitreverse64(wide));
  CASE(__builtin_bswap32(a) + __builtin_bswap64(wide));
  CASE(__builtin_elementwise_add_sat(int(a), int(b)));
  CASE(__builtin_elementwise_sub_sat(int(a), int(b)));
}

template <class F, class Sink> BOTH void reals(F a, F b, F c, Sink &sink) {
  CASE(F(a + b));
  CASE(F(F(a * b) - c));
  CASE(F(a / b));
  CASE(F(F(c * F(0.5)) + F(10.25)));
  CASE(F(-__builtin_elementwise_abs(a) * b));
  CASE(F(__builtin_elementwise_min(a, b) + F(0)));
  CASE(F(__builtin_elementwise_max(__builtin_elementwise_max(a, b), c) + F(0)));
  CASE(F(__builtin_elementwise_min(__builtin_elementwise_max(F(a * b), F(0)), F(1)) + F(0)));
  CASE(__builtin_elementwise_floor(a));
  CASE(F(__builtin_elementwise_ceil(b) - __builtin_elementwise_trunc(c)));
  CASE(__builtin_elementwise_rint(a));
  CASE(a == a ? __builtin_elementwise_copysign(b, a) : -c);
  CASE(compare(a, b) | __builtin_isunordered(a, c) << 8);
  CASE(__builtin_isnan(a) | __builtin_isinf(b) << 1 | __builtin_isnormal(c) << 2);
  CASE(a > -30000 && a < 30000 ? int(a) + int16_t(a) : 0);
  CASE(b >= 0 && b < 60000 ? u32(b) + u16(b) : 0);
}

template <class F, class Sink> BOTH void wide_reals(F a, F b, F c, u64 wide, Sink &sink) {
  CASE(__builtin_elementwise_fma(a, b, c));
  CASE(__builtin_elementwise_fma(a, F(3.75), -c));
  CASE(F(wide) + F(u8(wide >> 8)));
  CASE(F(int64_t(wide)));
  CASE(F(int(wide)) - F(u32(wide >> 32)));
  CASE(a > -1e18 && a < 1e18 ? int64_t(a) : 0);
  CASE(b >= 0 && b < 1e19 ? u64(b) : 0);
}

template <class Sink> BOTH void conversions(double a, float b, half c, u32 n, Sink &sink) {
  int exponent;
  CASE(float(a));
  CASE(double(b));
  CASE(half(b));
  CASE(float(c) * b);
  CASE(half(int16_t(n)));
  CASE(__builtin_fmaf(c, b, float(half(b))));
  CASE(__builtin_sqrtf(b));
  CASE(__builtin_sqrt(a));
  CASE(__builtin_ldexpf(b, int(n) % 300));
  CASE(__builtin_ldexp(a, int(n) % 1100));
  CASE(__builtin_isfinite(b) ? __builtin_frexpf(b, &exponent) + exponent : 0);
  CASE(__builtin_isfinite(a) ? __builtin_frexp(a, &exponent) + exponent : 0);
}

template <class Sink> BOTH void packed(const Input &in, Sink &sink) {
  u32 a = in.bits[0], b = in.bits[1], c = in.bits[2];
  auto p = as<Vector<u16, 2>>(a), q = as<Vector<u16, 2>>(b);
  auto s = as<Vector<int16_t, 2>>(b), t = as<Vector<int16_t, 2>>(c);
  CASE(as<u32>(p * q.yx + p.xx));
  CASE(as<u32>((p - q) << (q & 15) >> 3));
  CASE(as<u32>(__builtin_elementwise_max(s, t) >> 2));
  CASE(as<u32>(__builtin_elementwise_sub_sat(p, q) + __builtin_elementwise_min(p, q)));
  CASE(as<u32>(__builtin_elementwise_add_sat(s, t)));
  CASE(as<u32>(as<Vector<u8, 4>>(a) + as<Vector<u8, 4>>(b).wzyx));
  Vector<float, 2> f = {float(in.reals[0]), float(in.reals[1])}, g = {float(in.reals[2]), 3};
  Vector<float, 2> singles = __builtin_elementwise_fma(f, g.yx, -f.xx) * g + 1;
  CASE(singles.x);
  CASE(singles.y);
  Vector<half, 2> h = __builtin_convertvector(f, Vector<half, 2>);
  Vector<half, 2> products = h * -h.yx;
  Vector<half, 2> halves = products + half(2);
  CASE(half(halves.x));
  CASE(half(halves.y));
  // Small arrays stay in registers, which are then indexed at run time.
  Vector<u32, 16> table = {a, b, c, 3, 4, 5, ~a, ~b, ~c, 9, 10, a + b, a + c, 13, 14, b + c};
  table[b % 16] = a * 3;
  CASE(u32(table[c % 16]));
}

template <class Sink> BOTH void evaluate(const Input in, Sink &sink) {
  auto [a, b, c] = in.bits;
  auto [x, y, z] = in.reals;
  integers<u8, int8_t>(a, b, c, sink);
  integers<u16, int16_t>(a, b, c, sink);
  integers<u32, int32_t>(a, b, c, sink);
  integers<u64, int64_t>(a, b, c, sink);
  bits(a, a >> 32, b, c, sink);
  reals<half>(float(x), float(y), float(z), sink);
  reals<float>(x, y, z, sink);
  reals<double>(x, y, z, sink);
  wide_reals<float>(x, y, z, a, sink);
  wide_reals<double>(x, y, z, a, sink);
  conversions(x, y, half(float(z)), a, sink);
  packed(in, sink);
}

struct Recorder {
  u64 *next;
  template <class T> BOTH void operator()(int, T value) {
    *(T *)next = value;
    next += samples;
  }
};

struct Checker {
  const u64 *next;
  const char *kernel;
  u32 sample, &wrong;
  template <class T> void operator()(int line, T expected) {
    u64 wanted = 0, got = 0;
    T value;
    memcpy(&wanted, &expected, sizeof(T));
    memcpy(&got, next, sizeof(T));
    memcpy(&value, next, sizeof(T));
    next += samples;
    if (got != wanted && (value == value || expected == expected) && wrong++ < 20)
      fprintf(stderr, "line %d, %zu bytes, %s, sample %u: %#lx, not %#lx\n", line, sizeof(T),
              kernel, sample, got, wanted);
  }
};

__global__ void per_lane(const Input *inputs, u64 *results) {
  Recorder recorder = {results + threadIdx.x};
  evaluate(inputs[threadIdx.x], recorder);
}

__global__ void per_wave(const Input *__restrict inputs, u64 *__restrict results) {
  Recorder recorder = {results + blockIdx.x};
  evaluate(inputs[blockIdx.x], recorder);
}

u64 random_bits() {
  static u64 state = 0x9e3779b97f4a7c15;
  state ^= state << 13, state ^= state >> 7;
  return state ^= state << 17;
}

Input random_input() {
  const u64 edges[] = {0, 1, ~0ul, 0x80, 0x8000, 0x7fffffff, 0x80000000, 0xffffffff, 1ul << 63};
  const double special[] = {0, -0.0, 1, 2.5, 1e-6, 1e-40, 1e-310, 3e38, 1 / 0.0, __builtin_nan("")};
  Input input;
  for (int i = 0; i < 3; i++) {
    u64 kind = random_bits() % 4, any = random_bits();
    input.bits[i] = kind == 0 ? edges[any % 9] : kind == 1 ? int64_t(any) >> any % 64 : any;
    input.reals[i] = kind == 2 ? special[any % 10] : __builtin_ldexp(int64_t(any), -70 + any % 24);
  }
  return input;
}

int main() {
  static Input inputs[samples];
  static u64 results[most_results * samples];
  for (Input &input : inputs) input = random_input();
  const Input *device_inputs = device_array<Input>(samples);
  u64 *device_results = device_array<u64>(most_results * samples);
  copy((Input *)device_inputs, inputs, samples);
  u32 wrong = 0;
  auto check = [&](const char *kernel) {
    synchronize();
    copy(results, device_results, most_results * samples);
    for (u32 sample = 0; sample < samples; sample++) {
      Checker checker = {results + sample, kernel, sample, wrong};
      evaluate(inputs[sample], checker);
    }
    memset(results, 0x5a, sizeof results);
    copy(device_results, results, most_results * samples);
  };
  LAUNCH(per_lane, 1, samples, device_inputs, device_results);
  check("per lane");
  LAUNCH(per_wave, samples, 1, device_inputs, device_results);
  check("per wave");
  EXPECT(wrong == 0);
  SAY("result=ok");
}
