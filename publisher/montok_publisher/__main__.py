from montok_publisher.cli import main

main(prog_name="montok")
