// Each operation rounds once, so any OpenCL gives the same bits.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

KERNEL mandelbrot(global int *out, float step) {
  float cx = get_global_id(0) * step - 2, cy = get_global_id(1) * step - 1, x = 0, y = 0;
  int n = 0;
  for (; n < 40 && fma(x, x, y * y) < 4; n++) {
    float next = fma(x, x, fma(-y, y, cx));
    y = fma(x + x, y, cy);
    x = next;
  }
  out[get_global_id(1) * get_global_size(0) + get_global_id(0)] = n;
}

KERNEL tiled_matmul(global const float *a, global const float *b, global float *c, int n,
                    local float *left, local float *right) {
  int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int t = 0; t < n; t += 8) {
    left[y * 8 + x] = a[row * n + t + x];
    right[y * 8 + x] = b[(t + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 8; k++) sum = fma(left[y * 8 + k], right[k * 8 + x], sum);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + column] = sum;
}

KERNEL activations(global const float4 *x, global float4 *out, float slope) {
  int i = get_global_id(0);
  float4 v = x[i];
  out[i] = (float4)(v.x > 0 ? v.y : v.z, clamp(v.y * slope, 0.0f, 1.0f), -fabs(v.z) * v.w,
                    v.w == 0 ? slope : floor(v.x));
}

KERNEL double_newton(global const double *x, global double *out, double tolerance) {
  int i = get_global_id(0);
  double target = fabs(x[i]), root = 1;
#pragma nounroll
  for (int n = 0; n < 30 && fabs(fma(root, root, -target)) > tolerance; n++)
    root = (root + target / root) * 0.5;
  out[i] = x[i] < 0 ? -root : root - sqrt(target);
}

KERNEL double_stencil(global const float *x, global double2 *out, double2 weights) {
  local double row[64];
  int l = get_local_id(0), n = get_local_size(0), i = get_global_id(0);
  row[l] = x[i] * weights.x;
  barrier(CLK_LOCAL_MEM_FENCE);
  out[i] = fma((double2)(row[(l + 1) % n], row[n - 1 - l]), weights, (double2)(l, row[0]));
}

KERNEL half_storage(global const float4 *x, global half *packed, global float4 *out) {
  int i = get_global_id(0);
  out[i] = vload_half4(i, packed) * x[i];
  vstore_half4(x[i], i, packed);
}
