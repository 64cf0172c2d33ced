// {"chip": "v6e", "devices": 1, "results": 1, "aliases": [], "communicates": false, "tc_tiling": false, "shapes": [[256, 128], [16, 16], [16, 16, 128]], "seed": 0, "fill": 0, "timing_only": false}
#map = affine_map<(d0, d1) -> (0, 0)>
#map1 = affine_map<(d0, d1) -> (0, 0, 0)>
"builtin.module"() <{sym_name = "kernel"}> ({
"func.func"() <{function_type = (i32, i32, memref<256x128xf32, #tpu.memory_space<hbm>>, memref<16x16xi32, #tpu.memory_space<hbm>>, memref<16x16x128xf32, #tpu.memory_space<hbm>>, memref<16xi32, #tpu.memory_space<vmem>>, memref<16x128xf32, #tpu.memory_space<vmem>>) -> (), sym_name = "kernel"}> ({
^bb0(%arg0: i32, %arg1: i32, %arg2: memref<256x128xf32, #tpu.memory_space<hbm>>, %arg3: memref<16x16xi32, #tpu.memory_space<hbm>>, %arg4: memref<16x16x128xf32, #tpu.memory_space<hbm>>, %arg5: memref<16xi32, #tpu.memory_space<vmem>>, %arg6: memref<16x128xf32, #tpu.memory_space<vmem>>):
"tpu.region"() ({
%44 = "tpu.sem_alloc"() : () -> memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>
%45 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%46 = "tpu.memref_slice"(%arg3, %arg1, %45) <{operandSegmentSizes = array<i32: 1, 2, 0>}> : () -> memref<1x16xi32, #tpu.memory_space<hbm>>
%47 = "tpu.memref_squeeze"(%46) : () -> memref<16xi32, #tpu.memory_space<hbm>>
%48 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%49 = "tpu.memref_slice"(%arg3, %arg1, %48) <{operandSegmentSizes = array<i32: 1, 2, 0>}> : () -> memref<1x16xi32, #tpu.memory_space<hbm>>
%50 = "tpu.memref_squeeze"(%49) : () -> memref<16xi32, #tpu.memory_space<hbm>>
"tpu.enqueue_dma"(%50, %arg5, %44) <{operandSegmentSizes = array<i32: 1, 0, 1, 1, 0, 0, 0>, priority = 0 : i32, strict_ordering = false}> : () -> ()
%51 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%52 = "tpu.memref_slice"(%arg3, %arg1, %51) <{operandSegmentSizes = array<i32: 1, 2, 0>}> : () -> memref<1x16xi32, #tpu.memory_space<hbm>>
%53 = "tpu.memref_squeeze"(%52) : () -> memref<16xi32, #tpu.memory_space<hbm>>
%54 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%55 = "tpu.memref_slice"(%arg3, %arg1, %54) <{operandSegmentSizes = array<i32: 1, 2, 0>}> : () -> memref<1x16xi32, #tpu.memory_space<hbm>>
%56 = "tpu.memref_squeeze"(%55) : () -> memref<16xi32, #tpu.memory_space<hbm>>
"tpu.wait_dma"(%56, %arg5, %44) <{operandSegmentSizes = array<i32: 1, 0, 1, 1, 0, 0, 0>, priority = 0 : i32, strict_ordering = false, wait_target = true}> : () -> ()
"tpu.yield"() : () -> ()
}) : () -> ()
%0 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%1 = "arith.constant"() <{value = 2 : i32}> : () -> i32
%2 = "arith.addi"(%0, %1) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%3 = "arith.constant"() <{value = 1 : i32}> : () -> i32
"scf.for"(%0, %2, %3) ({
^bb0(%arg7: i32):
%30 = "arith.constant"() <{value = 8 : i32}> : () -> i32
%31 = "arith.muli"(%arg7, %30) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%32 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%33 = "arith.addi"(%32, %31) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%34 = "arith.index_cast"(%33) : () -> index
%35 = "tpu.vector_load"(%arg5, %34) <{operandSegmentSizes = array<i32: 1, 1, 0>, strides = array<i32>}> : () -> vector<8xi32>
%36 = "vector.shape_cast"(%35) : () -> vector<8xi32>
%37 = "arith.constant"() <{value = 255 : i32}> : () -> i32
%38 = "vector.broadcast"(%37) : () -> vector<8xi32>
%39 = "arith.minsi"(%36, %38) : () -> vector<8xi32>
%40 = "arith.index_cast"(%33) : () -> index
%41 = "tpu.vector_load"(%arg5, %40) <{operandSegmentSizes = array<i32: 1, 1, 0>, strides = array<i32>}> : () -> vector<8xi32>
%42 = "vector.shape_cast"(%41) : () -> vector<8xi32>
%43 = "vector.shape_cast"(%39) : () -> vector<8xi32>
"tpu.vector_store"(%43, %arg5, %40) <{add = false, operandSegmentSizes = array<i32: 1, 1, 1, 0>, strides = array<i32>}> : () -> ()
"scf.yield"() : () -> ()
}) : () -> ()
%4 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%5 = "arith.constant"() <{value = 2 : i32}> : () -> i32
%6 = "arith.addi"(%4, %5) <{overflowFlags = #arith.overflow<none>}> : () -> i32
"tpu.region"() ({
%23 = "tpu.sem_alloc"() : () -> memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>
%24 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%25 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%26 = "tpu.memref_slice"(%arg2, %24, %25) <{operandSegmentSizes = array<i32: 1, 2, 0>}> : () -> memref<256x128xf32, #tpu.memory_space<hbm>>
"tpu.enqueue_indirect_dma"(%26, %arg6, %arg5, %23) <{add = false}> : () -> ()
%27 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%28 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%29 = "tpu.memref_slice"(%arg2, %27, %28) <{operandSegmentSizes = array<i32: 1, 2, 0>}> : () -> memref<256x128xf32, #tpu.memory_space<hbm>>
"tpu.wait_indirect_dma"(%23, %29, %arg6) : () -> ()
"tpu.yield"() : () -> ()
}) : () -> ()
%7 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%8 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%9 = "tpu.memref_slice"(%arg4, %arg1, %7, %8) <{operandSegmentSizes = array<i32: 1, 3, 0>}> : () -> memref<1x16x128xf32, #tpu.memory_space<hbm>>
%10 = "tpu.memref_squeeze"(%9) : () -> memref<16x128xf32, #tpu.memory_space<hbm>>
%11 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%12 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%13 = "tpu.memref_slice"(%arg4, %arg1, %11, %12) <{operandSegmentSizes = array<i32: 1, 3, 0>}> : () -> memref<1x16x128xf32, #tpu.memory_space<hbm>>
%14 = "tpu.memref_squeeze"(%13) : () -> memref<16x128xf32, #tpu.memory_space<hbm>>
"tpu.enqueue_dma"(%arg6, %14) <{operandSegmentSizes = array<i32: 1, 0, 1, 0, 0, 0, 0>, priority = 0 : i32, strict_ordering = false}> : () -> ()
%15 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%16 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%17 = "tpu.memref_slice"(%arg4, %arg1, %15, %16) <{operandSegmentSizes = array<i32: 1, 3, 0>}> : () -> memref<1x16x128xf32, #tpu.memory_space<hbm>>
%18 = "tpu.memref_squeeze"(%17) : () -> memref<16x128xf32, #tpu.memory_space<hbm>>
%19 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%20 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%21 = "tpu.memref_slice"(%arg4, %arg1, %19, %20) <{operandSegmentSizes = array<i32: 1, 3, 0>}> : () -> memref<1x16x128xf32, #tpu.memory_space<hbm>>
%22 = "tpu.memref_squeeze"(%21) : () -> memref<16x128xf32, #tpu.memory_space<hbm>>
"tpu.wait_dma"(%arg6, %22) <{operandSegmentSizes = array<i32: 1, 0, 1, 0, 0, 0, 0>, priority = 0 : i32, strict_ordering = false, wait_target = true}> : () -> ()
"func.return"() : () -> ()
}) {dimension_semantics = [#tpu.dimension_semantics<core_parallel>, #tpu.dimension_semantics<subcore_parallel>], iteration_bounds = array<i64: 1, 16>, scalar_prefetch = 0 : i64, scratch_operands = 2 : i64, tpu.core_type = #tpu.core_type<sc_vector_subcore>, window_params = [{transform_indices = #map}, {transform_indices = #map}, {transform_indices = #map1}]} : () -> ()
}) {stable_mosaic.version = 20 : i64} : () -> ()
