cmake_minimum_required(VERSION 3.22)
project(link_the_engine LANGUAGES CXX)

find_package(cobatch REQUIRED)
add_executable(answer answer.cpp)
target_link_libraries(answer PRIVATE cobatch::engine)
