<!-- Anchors off the body's origin, several joints a body, references, and inertia from geoms. -->
<mujoco model="features">
  <compiler eulerseq="zyx" fusestatic="true"/>
  <option gravity="1 0 -9"/>
  <asset><mesh name="cover" file="absent.stl"/></asset>
  <worldbody>
    <body name="base" pos="0.1 0 0.2" euler="30 10 0">
      <geom type="mesh" mesh="cover"/>
      <body name="upper" pos="0 0 0.3" xyaxes="0 1 0 -1 0 1">
        <joint name="pan" pos="0.05 0 0" ref="20" range="-90 120" armature="0.1" damping="0.2"/>
        <joint name="tilt" pos="0 0.02 0.04" axis="1 1 0" frictionloss="0.3" actuatorfrcrange="-7 9"/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
        <geom type="mesh" mesh="cover" density="0"/>
        <frame pos="0.3 0 0" axisangle="0 1 0 40">
          <body name="rod">
            <joint name="ram" type="slide" axis="1 0 0" ref="0.05" range="0 0.2"/>
            <geom type="box" size="0.1 0.02 0.02" mass="0.7"/>
            <body pos="0.1 0 0">
              <joint name="roll" axis="1 0 0" ref="10"/>
              <inertial pos="0 0.01 0" mass="0.2" fullinertia="0.002 0.003 0.004 0.0001 0 0.0002"/>
              <site name="tcp" pos="0.05 0 0" zaxis="1 0 0"/>
            </body>
          </body>
        </frame>
      </body>
    </body>
  </worldbody>
  <equality><joint joint1="roll" joint2="pan" polycoef="0.1 -2 0 0 0"/></equality>
  <actuator>
    <motor joint="pan" gear="50" ctrlrange="-2 2" armature="0.0001" damping="0.001"/>
    <position joint="ram" kp="100" ctrlrange="0 0.2" forcerange="-40 40"/>
  </actuator>
</mujoco>
