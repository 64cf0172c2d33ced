// {"chip": "v6e", "devices": 2, "results": 1, "aliases": [], "communicates": true, "tc_tiling": true, "shapes": [[8, 128], [8, 128]], "seed": 0, "fill": 0, "timing_only": false, "collective_id": 0}
"builtin.module"() <{sym_name = "permute_kernel"}> ({
"func.func"() <{function_type = (memref<8x128xf32, #tpu.memory_space<any>>, memref<8x128xf32, #tpu.memory_space<any>>, memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>, memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>) -> (), sym_name = "permute_kernel"}> ({
^bb0(%arg0: memref<8x128xf32, #tpu.memory_space<any>>, %arg1: memref<8x128xf32, #tpu.memory_space<any>>, %arg2: memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>, %arg3: memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>):
%0 = "tpu.sem_barrier"() : () -> memref<!tpu.semaphore, #tpu.memory_space<semaphore_mem>>
%1 = "tpu.device_id"() : () -> i32
%2 = "arith.constant"() <{value = 2 : i32}> : () -> i32
%3 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%4 = "arith.divui"(%1, %3) : () -> i32
%5 = "arith.remui"(%4, %2) : () -> i32
%6 = "arith.constant"() <{value = -1 : i32}> : () -> i32
%7 = "arith.addi"(%5, %6) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%8 = "arith.constant"() <{value = 2 : i32}> : () -> i32
%9 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%10 = "arith.cmpi"(%8, %9) <{predicate = 0 : i64}> : () -> i1
%11 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%12 = "arith.select"(%10, %11, %8) : () -> i32
%13 = "arith.remsi"(%7, %12) : () -> i32
%14 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%15 = "arith.cmpi"(%13, %14) <{predicate = 1 : i64}> : () -> i1
%16 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%17 = "arith.cmpi"(%13, %16) <{predicate = 2 : i64}> : () -> i1
%18 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%19 = "arith.cmpi"(%12, %18) <{predicate = 2 : i64}> : () -> i1
%20 = "arith.xori"(%17, %19) : () -> i1
%21 = "arith.andi"(%20, %15) : () -> i1
%22 = "arith.addi"(%13, %12) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%23 = "arith.select"(%21, %22, %13) : () -> i32
%24 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%25 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%26 = "arith.muli"(%23, %25) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%27 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%28 = "arith.addi"(%27, %26) <{overflowFlags = #arith.overflow<none>}> : () -> i32
"tpu.sem_signal"(%0, %24, %28) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}> : () -> ()
%29 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%30 = "arith.constant"() <{value = true}> : () -> i1
"tpu.sem_wait"(%0, %29) : () -> ()
%31 = "tpu.device_id"() : () -> i32
%32 = "arith.constant"() <{value = 2 : i32}> : () -> i32
%33 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%34 = "arith.divui"(%31, %33) : () -> i32
%35 = "arith.remui"(%34, %32) : () -> i32
%36 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%37 = "arith.addi"(%35, %36) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%38 = "arith.constant"() <{value = 2 : i32}> : () -> i32
%39 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%40 = "arith.cmpi"(%38, %39) <{predicate = 0 : i64}> : () -> i1
%41 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%42 = "arith.select"(%40, %41, %38) : () -> i32
%43 = "arith.remsi"(%37, %42) : () -> i32
%44 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%45 = "arith.cmpi"(%43, %44) <{predicate = 1 : i64}> : () -> i1
%46 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%47 = "arith.cmpi"(%43, %46) <{predicate = 2 : i64}> : () -> i1
%48 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%49 = "arith.cmpi"(%42, %48) <{predicate = 2 : i64}> : () -> i1
%50 = "arith.xori"(%47, %49) : () -> i1
%51 = "arith.andi"(%50, %45) : () -> i1
%52 = "arith.addi"(%43, %42) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%53 = "arith.select"(%51, %52, %43) : () -> i32
%54 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%55 = "arith.muli"(%53, %54) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%56 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%57 = "arith.addi"(%56, %55) <{overflowFlags = #arith.overflow<none>}> : () -> i32
"tpu.enqueue_dma"(%arg0, %arg2, %arg1, %arg3, %57) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>, priority = 0 : i32, strict_ordering = false}> : () -> ()
%58 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%59 = "arith.muli"(%53, %58) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%60 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%61 = "arith.addi"(%60, %59) <{overflowFlags = #arith.overflow<none>}> : () -> i32
"tpu.wait_dma"(%arg0, %arg2, %arg1, %arg3, %61) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>, priority = 0 : i32, strict_ordering = false, wait_target = false}> : () -> ()
%62 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%63 = "arith.muli"(%53, %62) <{overflowFlags = #arith.overflow<none>}> : () -> i32
%64 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%65 = "arith.addi"(%64, %63) <{overflowFlags = #arith.overflow<none>}> : () -> i32
"tpu.wait_dma"(%arg0, %arg2, %arg1, %arg3, %65) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>, priority = 0 : i32, strict_ordering = false, wait_target = true}> : () -> ()
"func.return"() : () -> ()
}) {dimension_semantics = [], scalar_prefetch = 0 : i64, scratch_operands = 2 : i64, tpu.core_type = #tpu.core_type<tc>} : () -> ()
}) {stable_mosaic.version = 20 : i64} : () -> ()
