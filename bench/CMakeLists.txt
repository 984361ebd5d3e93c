add_executable(micro micro.cpp)
target_link_libraries(micro PRIVATE cobatch_engine)
cobatch_add_per_isa(micro hardware.cpp)
