# usage: cmake -DPAGE=docs/NAME.md -DSECTION=N -DVERSION=V -DMD2MAN=PROGRAM -DOUTPUT=FILE -P ManPage.cmake
#
# Makes a man page from a docs page whose heading is "# NAME: what it is".
file(READ ${PAGE} text)
if(NOT text MATCHES "^# ([^:\n]+): ([^\n]+)\n(.*)")
  message(FATAL_ERROR "${PAGE} must open with '# NAME: what it is'")
endif()
set(name ${CMAKE_MATCH_1})
set(summary "${CMAKE_MATCH_2}")
# Links between pages lead nowhere in a terminal.
string(REGEX REPLACE "\\[([^]]+)\\]\\([^)]+\\)" "\\1" body "${CMAKE_MATCH_3}")
string(TOUPPER ${name} title)
file(WRITE ${OUTPUT}.md "# ${title} ${SECTION} \"\" \"slurm-alps ${VERSION}\"\n\n"
     "## Name\n\n${name} - ${summary}\n\n## Description\n${body}")
execute_process(COMMAND ${MD2MAN} -in ${OUTPUT}.md OUTPUT_VARIABLE roff COMMAND_ERROR_IS_FATAL ANY)

string(REGEX MATCHALL "\n\\.SH [^\n]+" headings "${roff}")
foreach(heading IN LISTS headings)
  string(TOUPPER "${heading}" upper)
  string(REPLACE "${heading}\n" "${upper}\n" roff "${roff}")
endforeach()
# The first line makes man run tbl.
file(WRITE ${OUTPUT} "'\\\" t\n${roff}")
