// {"chip": "v6e", "devices": 1, "results": 1, "aliases": [], "communicates": false, "tc_tiling": true, "shapes": [[16, 128], [128, 128], [16, 128]], "seed": 0, "fill": 0, "timing_only": false}
"builtin.module"() <{sym_name = "k"}> ({
"func.func"() <{function_type = (i32, memref<8x128xbf16, #tpu.memory_space<vmem>>, memref<128x128xbf16, #tpu.memory_space<vmem>>, memref<8x128xf32, #tpu.memory_space<vmem>>) -> (), sym_name = "k"}> ({
^bb0(%arg3: i32, %arg4: memref<8x128xbf16, #tpu.memory_space<vmem>>, %arg5: memref<128x128xbf16, #tpu.memory_space<vmem>>, %arg6: memref<8x128xf32, #tpu.memory_space<vmem>>):
%7 = "arith.constant"() <{value = 0 : index}> : () -> index
%8 = "arith.constant"() <{value = 0 : index}> : () -> index
%9 = "vector.load"(%arg4, %7, %8) : () -> vector<8x128xbf16>
%10 = "arith.constant"() <{value = 0 : index}> : () -> index
%11 = "arith.constant"() <{value = 0 : index}> : () -> index
%12 = "vector.load"(%arg5, %10, %11) : () -> vector<128x128xbf16>
%13 = "arith.constant"() <{value = dense<0.000000e+00> : vector<8x128xf32>}> : () -> vector<8x128xf32>
%14 = "tpu.matmul"(%9, %12, %13) <{dimension_numbers = #tpu.dot_dimension_numbers<[1], [0], [0], [1], [0, 0, 1, 1], [], []>, transpose_lhs = false, transpose_lhs_hint = false, transpose_rhs = false}> : () -> vector<8x128xf32>
%15 = "math.exp"(%14) <{fastmath = #arith.fastmath<none>}> : () -> vector<8x128xf32>
%16 = "arith.constant"() <{value = 0 : index}> : () -> index
%17 = "arith.constant"() <{value = 0 : index}> : () -> index
%18 = "vector.load"(%arg6, %16, %17) : () -> vector<8x128xf32>
"tpu.vector_store"(%15, %arg6, %16, %17) <{add = false, operandSegmentSizes = array<i32: 1, 1, 2, 0>, strides = array<i32>}> : () -> ()
"func.return"() : () -> ()
}) {dimension_semantics = [#tpu.dimension_semantics<arbitrary>], iteration_bounds = array<i64: 2>, scalar_prefetch = 0 : i64, scratch_operands = 0 : i64, tpu.core_type = #tpu.core_type<tc>, window_params = [{transform_indices = @transform_0, window_bounds = array<i64: 8, 128>}, {pipeline_mode = #tpu.pipeline_mode<synchronous>, transform_indices = @transform_1, window_bounds = array<i64: 128, 128>}, {transform_indices = @transform_2, window_bounds = array<i64: 8, 128>}]} : () -> ()
"func.func"() <{function_type = (i32) -> (i32, i32), sym_name = "transform_0"}> ({
^bb0(%arg2: i32):
%5 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%6 = "arith.constant"() <{value = 0 : i32}> : () -> i32
"func.return"(%arg2, %5) : () -> ()
}) : () -> ()
"func.func"() <{function_type = (i32) -> (i32, i32), sym_name = "transform_1"}> ({
^bb0(%arg1: i32):
%2 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%3 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%4 = "arith.constant"() <{value = 0 : i32}> : () -> i32
"func.return"(%2, %3) : () -> ()
}) : () -> ()
"func.func"() <{function_type = (i32) -> (i32, i32), sym_name = "transform_2"}> ({
^bb0(%arg0: i32):
%0 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%1 = "arith.constant"() <{value = 0 : i32}> : () -> i32
"func.return"(%arg0, %0) : () -> ()
}) : () -> ()
}) {stable_mosaic.version = 20 : i64} : () -> ()
